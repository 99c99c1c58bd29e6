// What the tests of LooksHealthy share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/matchers/health.h"
#include "support/testing.h"

namespace ckptest::test {

inline Checkpoint Just(const std::string& name, const Tensor& tensor) {
  return Checkpoint({{name, tensor}});
}

// The tensor with `value` at `count` positions from `first` on.
inline Tensor Filled(const Tensor& tensor, std::int64_t first, std::int64_t count, double value) {
  std::vector<double> values = Values(tensor);
  std::fill_n(values.begin() + first, count, value);
  return Tensor(tensor.shape(), values).Cast(tensor.dtype());
}

inline std::vector<std::byte> RandomBytes(std::size_t count, std::uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<std::byte> bytes(count);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

inline std::string Complaint(const Checkpoint& checkpoint) {
  return Rejection(checkpoint, LooksHealthy());
}

inline Tensor Constant(const Shape& shape, double value) {
  return Gaussian(shape, 0).Map([value](double) { return value; }).Cast(DType::kF32);
}

}  // namespace ckptest::test
