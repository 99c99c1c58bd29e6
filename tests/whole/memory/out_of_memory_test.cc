// Memory runs out at one allocation after another, and stays out until some is given back. This is
// a program of its own, since it replaces operator new.
#include <malloc.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <limits>
#include <new>
#include <string>

#include "ckptest/json.h"
#include "ckptest/lock.h"
#include "support/memory_limit.h"
#include "support/testing.h"

namespace {

constexpr std::int64_t kPlenty = std::numeric_limits<std::int64_t>::max() / 2;
std::atomic<std::int64_t> bytes_left = kPlenty;

}  // namespace

#ifndef CKPTEST_TEST_SANITIZED
[[gnu::noinline]] void* operator new(std::size_t size) {
  void* memory = static_cast<std::int64_t>(size) <= bytes_left ? std::malloc(size) : nullptr;
  if (memory == nullptr) throw std::bad_alloc();
  bytes_left -= static_cast<std::int64_t>(malloc_usable_size(memory));
  return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  bytes_left += static_cast<std::int64_t>(malloc_usable_size(memory));
  std::free(memory);
}

void operator delete(void* memory, std::size_t) noexcept { operator delete(memory); }
#endif

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

// Ever more memory, from enough for an error's text to enough for `open`.
void ExpectIoErrorsUntilItFits(const Path& path, const std::function<void(const Path&)>& open) {
  for (std::int64_t budget = 4096;; budget += 64 + budget / 40) {
    try {
      bytes_left = budget;
      open(path);
      bytes_left = kPlenty;
      return;
    } catch (const IoError& error) {
      bytes_left = kPlenty;
      ASSERT_THAT(error.what(),
                  AllOf(HasSubstr(path.filename().string()), HasSubstr("enough memory")));
    } catch (const std::exception& error) {
      bytes_left = kPlenty;
      FAIL() << path << " with " << budget << " bytes: " << error.what();
    }
  }
}

class OutOfMemory : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!kCanLimitMemory) GTEST_SKIP() << "a sanitizer has its own operator new";
  }

  TempDir dir_;
};

TEST_F(OutOfMemory, IsAnIoErrorOfCheckpointOpen) {
  for (const char* name : {"safetensors/sharded", "gguf/quantised.gguf", "gguf/split",
                           "dcp/four_ranks", "dcp/safetensors"}) {
    ExpectIoErrorsUntilItFits(DataPath(name), [](const Path& path) { Checkpoint::Open(path); });
  }
}

TEST_F(OutOfMemory, IsAnIoErrorOfLockOpen) {
  Lock::Of(Checkpoint::Open(DataPath("quants/llama/model.safetensors"))).Write(dir_ / "m.lock");
  ExpectIoErrorsUntilItFits(dir_ / "m.lock", [](const Path& path) { Lock::Open(path); });
}

TEST_F(OutOfMemory, IsAnIoErrorOfReadJson) {
  std::string text = "[0";
  for (int i = 0; i < 500; ++i) text += R"(, {"a": [1, {"b": []}]})";
  nlohmann::json kept;  // Its destructor needs memory too.
  ExpectIoErrorsUntilItFits(dir_.Write("c.json", text + "]"),
                            [&](const Path& path) { kept = ReadJson(path); });
  EXPECT_EQ(kept.size(), 501);
}

}  // namespace
}  // namespace ckptest::test
