// What the tests of every area share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::test {

// A file or folder under tests/data.
Path DataPath(const Path& relative);

// A fresh folder that is removed with the object.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const Path& path() const { return path_; }
  Path operator/(const Path& relative) const { return path_ / relative; }

  // Makes the folders on the way, and returns the file's path.
  Path Write(const Path& relative, std::string_view content) const;

 private:
  Path path_;
};

std::string ReadFile(const Path& path);

// Sets an environment variable, or with nullopt removes it, until the object goes.
class ScopedEnv {
 public:
  ScopedEnv(std::string name, const std::optional<std::string>& value);
  ScopedEnv(const ScopedEnv&) = delete;
  ScopedEnv& operator=(const ScopedEnv&) = delete;
  ~ScopedEnv();

 private:
  std::string name_;
  std::optional<std::string> previous_;
};

std::vector<double> Values(const Tensor& tensor);

// Normally distributed values, rounded to `dtype` and held in memory.
Tensor Gaussian(Shape shape, std::uint64_t seed, DType dtype = DType::kF32, double sigma = 0.02);

// Runs `body` once for each SIMD target that this CPU supports.
void ForEachSimdTarget(const std::function<void()>& body);

// The explanation of a match that must fail.
template <class T, class M>
std::string Rejection(const T& value, const M& matcher) {
  ::testing::StringMatchResultListener why;
  EXPECT_FALSE(::testing::ExplainMatchResult(matcher, value, &why)) << "accepted: " << why.str();
  return why.str();
}

// Matches a callable that throws an E whose message has every one of the parts.
template <class E, class... Parts>
auto ThrowsWith(const Parts&... parts) {
  return ::testing::ThrowsMessage<E>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

}  // namespace ckptest::test
