// Float types of 16 bits or fewer, described by their parameters.
#pragma once

#include <cstdint>

#include "ckptest/dtype.h"

namespace ckptest::detail {

struct Minifloat {
  enum class Specials {
    kIeee,         // The top exponent holds the infinities and NaNs.
    kNanOnTop,     // All ones is NaN. There is no infinity.
    kNanIsMinus0,  // There is no infinity, and no negative zero.
    kNone,
    kExponentOnly,  // Unsigned powers of two. All ones is NaN, and there is no zero.
  };

  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  constexpr bool is_signed() const { return specials != Specials::kExponentOnly; }
  constexpr int bits() const { return exponent_bits + mantissa_bits + (is_signed() ? 1 : 0); }
  constexpr std::uint32_t sign_bit() const { return 1U << (exponent_bits + mantissa_bits); }

  // The code of the largest finite value.
  constexpr std::uint32_t max_code() const {
    if (specials == Specials::kIeee) return sign_bit() - (1U << mantissa_bits) - 1;
    const bool top_is_nan = specials == Specials::kNanOnTop || specials == Specials::kExponentOnly;
    return sign_bit() - (top_is_nan ? 2 : 1);
  }
};

// `dtype` is a float type narrower than F32.
constexpr Minifloat MinifloatOf(DType dtype) {
  using Specials = Minifloat::Specials;
  // clang-format off
  switch (dtype) {
    case DType::kBF16:        return {8, 7, 127, Specials::kIeee};
    case DType::kF8_E4M3:     return {4, 3, 7, Specials::kNanOnTop};
    case DType::kF8_E5M2:     return {5, 2, 15, Specials::kIeee};
    case DType::kF8_E4M3FNUZ: return {4, 3, 8, Specials::kNanIsMinus0};
    case DType::kF8_E5M2FNUZ: return {5, 2, 16, Specials::kNanIsMinus0};
    case DType::kF8_E8M0:     return {8, 0, 127, Specials::kExponentOnly};
    case DType::kF6_E2M3:     return {2, 3, 1, Specials::kNone};
    case DType::kF6_E3M2:     return {3, 2, 3, Specials::kNone};
    case DType::kF4:          return {2, 1, 1, Specials::kNone};
    default:                  return {5, 10, 15, Specials::kIeee};  // F16
  }
  // clang-format on
}

}  // namespace ckptest::detail
