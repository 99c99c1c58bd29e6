// Whether a test may limit the address space. The sanitizers reserve terabytes of it.
#pragma once

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CKPTEST_TEST_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define CKPTEST_TEST_SANITIZED
#endif
#endif

namespace ckptest::test {

#ifdef CKPTEST_TEST_SANITIZED
inline constexpr bool kCanLimitMemory = false;
#else
inline constexpr bool kCanLimitMemory = true;
#endif

}  // namespace ckptest::test
