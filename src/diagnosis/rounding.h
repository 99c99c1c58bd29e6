// What one value becomes on a trip through a narrower float.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "dtypes/dtype_table.h"
#include "dtypes/floats.h"

namespace ckptest::detail {

// `dtype` is a float of a byte or more.
inline double RoundedThrough(DType dtype, double value) {
  std::array<std::byte, 8> bytes;
  EncodeFloats(dtype, std::span(&value, 1), bytes.data());
  Decode(dtype, bytes.data(), std::span(&value, 1));
  return value;
}

inline double TruncatedToBF16(double value) {
  const auto single = static_cast<float>(RoundedThrough(DType::kF32, value));
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(single) & 0xFFFF0000);
}

}  // namespace ckptest::detail
