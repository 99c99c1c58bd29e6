#include "dtypes/floats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "ckptest/error.h"
#include "dtypes/dtype_table.h"
#include "dtypes/minifloat.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using Specials = Minifloat::Specials;

constexpr double PowerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

// The code of a magnitude, as if the exponent had no top.
template <DType kType>
std::uint64_t RoundMagnitude(double magnitude) {
  constexpr Minifloat kFormat = MinifloatOf(kType);
  constexpr int kDropped = 52 - kFormat.mantissa_bits;
  if (magnitude < PowerOfTwo(1 - kFormat.bias)) {
    if (!kFormat.is_signed()) return magnitude > 1.5 * PowerOfTwo(-kFormat.bias) ? 1 : 0;
    // Adding 2^52 leaves the integer, rounded to nearest even, in the low bits.
    const double steps = magnitude * PowerOfTwo(kFormat.bias - 1 + kFormat.mantissa_bits);
    return std::bit_cast<std::uint64_t>(steps + PowerOfTwo(52)) & 0xFFFF;
  }
  const auto bits = std::bit_cast<std::uint64_t>(magnitude);
  const std::uint64_t odd = kFormat.mantissa_bits == 0 ? 1 : bits >> kDropped & 1;
  const std::uint64_t rounded = (bits + (std::uint64_t{1} << (kDropped - 1)) - 1 + odd) >> kDropped;
  return rounded - (static_cast<std::uint64_t>(1023 - kFormat.bias) << kFormat.mantissa_bits);
}

template <DType kType>
std::uint32_t CodeOf(double value) {
  constexpr Minifloat kFormat = MinifloatOf(kType);
  const std::uint32_t sign = kFormat.is_signed() && std::signbit(value) ? kFormat.sign_bit() : 0;
  const std::uint64_t code = RoundMagnitude<kType>(std::abs(value));
  if (code <= kFormat.max_code()) {
    return code == 0 && kFormat.specials == Specials::kNanIsMinus0 ? 0 : sign | code;
  }
  if (kFormat.specials == Specials::kNanIsMinus0) return kFormat.sign_bit();
  if (kFormat.specials == Specials::kNone) {
    if (std::isnan(value)) throw UsageError(Cat("cannot cast NaN to ", Name(kType)));
    return sign | kFormat.max_code();
  }
  const bool quiet = kFormat.specials == Specials::kIeee && std::isnan(value);
  return sign | (kFormat.max_code() + 1) | (quiet ? (1U << kFormat.mantissa_bits) >> 1 : 0);
}

// Types of less than a byte are packed from the least significant bit up.
template <DType kType>
void EncodeMinifloats(std::span<const double> values, std::byte* out) {
  constexpr int kBits = MinifloatOf(kType).bits();
  constexpr int kPerBlock = 8 / std::min(8, kBits & -kBits);
  constexpr int kBlockBytes = kPerBlock * kBits / 8;
  for (std::size_t at = 0; at < values.size(); at += kPerBlock, out += kBlockBytes) {
    std::uint32_t packed = 0;
    for (int i = 0; i < kPerBlock; ++i) packed |= CodeOf<kType>(values[at + i]) << (i * kBits);
    std::memcpy(out, &packed, kBlockBytes);
  }
}

template <class Float>
void EncodeNative(std::span<const double> values, std::byte* out) {
  for (const double value : values) {
    const auto narrowed = static_cast<Float>(value);
    std::memcpy(out, &narrowed, sizeof narrowed);
    out += sizeof narrowed;
  }
}

}  // namespace

float FloatOfBits(DType dtype, std::uint32_t bits) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const Minifloat format = MinifloatOf(dtype);
  const std::uint32_t code = bits & (format.sign_bit() - 1);
  const float sign = (bits & format.sign_bit()) != 0 ? -1.0F : 1.0F;
  if (format.specials == Specials::kNanIsMinus0 && bits == format.sign_bit()) return kNan;
  if (code > format.max_code()) {
    const bool infinite = format.specials == Specials::kIeee && code == format.max_code() + 1;
    return infinite ? sign * std::numeric_limits<float>::infinity() : kNan;
  }
  const int exponent = static_cast<int>(code >> format.mantissa_bits);
  const std::uint32_t one = 1U << format.mantissa_bits;
  const bool subnormal = exponent == 0 && format.is_signed();
  const double step = PowerOfTwo((subnormal ? 1 : exponent) - format.bias - format.mantissa_bits);
  return sign * static_cast<float>(((code & (one - 1)) + (subnormal ? 0 : one)) * step);
}

void EncodeFloats(DType dtype, std::span<const double> values, std::byte* out) {
  // clang-format off
  switch (dtype) {
    case DType::kF64:         return EncodeNative<double>(values, out);
    case DType::kF32:         return EncodeNative<float>(values, out);
    case DType::kF16:         return EncodeMinifloats<DType::kF16>(values, out);
    case DType::kBF16:        return EncodeMinifloats<DType::kBF16>(values, out);
    case DType::kF8_E4M3:     return EncodeMinifloats<DType::kF8_E4M3>(values, out);
    case DType::kF8_E5M2:     return EncodeMinifloats<DType::kF8_E5M2>(values, out);
    case DType::kF8_E4M3FNUZ: return EncodeMinifloats<DType::kF8_E4M3FNUZ>(values, out);
    case DType::kF8_E5M2FNUZ: return EncodeMinifloats<DType::kF8_E5M2FNUZ>(values, out);
    case DType::kF8_E8M0:     return EncodeMinifloats<DType::kF8_E8M0>(values, out);
    case DType::kF6_E2M3:     return EncodeMinifloats<DType::kF6_E2M3>(values, out);
    case DType::kF6_E3M2:     return EncodeMinifloats<DType::kF6_E3M2>(values, out);
    case DType::kF4:          return EncodeMinifloats<DType::kF4>(values, out);
    default: throw UsageError(Cat(Name(dtype), " is not a float type"));
  }
  // clang-format on
}

}  // namespace ckptest::detail
