// A program that is linked with -ffast-math flushes subnormals to zero, in all of its code. No
// figure or verdict may depend on that, so each way into the library holds one of these:
//
//   const DefaultFloatEnvironment environment;
//
// Threads that are started meanwhile inherit it, and the caller's mode is back afterwards.
#pragma once

#include <cfenv>

namespace ckptest::detail {

class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&previous_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&previous_); }

 private:
  std::fenv_t previous_;
};

}  // namespace ckptest::detail
