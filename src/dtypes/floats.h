// The plain float types, one value at a time and in bulk.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ckptest/dtype.h"

namespace ckptest::detail {

// The value of a bit pattern of a float type of 16 bits or fewer.
float FloatOfBits(DType dtype, std::uint32_t bits);

// Rounds to nearest even and stores, for any type of DTypeKind::kFloat. Overflow gives infinity,
// or else NaN, or else (F4, F6) the largest value. `values` is a whole number of blocks.
void EncodeFloats(DType dtype, std::span<const double> values, std::byte* out);

}  // namespace ckptest::detail
