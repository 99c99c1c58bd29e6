#include "dtypes/scale_fields.h"

#include <algorithm>
#include <bit>

#include "dtypes/dtype_table.h"
#include "dtypes/floats.h"
#include "dtypes/strided_bytes.h"

namespace ckptest::detail {
namespace {

// The fields of one type are neighbours.
// clang-format off
constexpr ScaleField kScaleFields[] = {
    {DType::kQ1_0, "d", 0},
    {DType::kQ2_0, "d", 0},
    {DType::kQ4_0, "d", 0},
    {DType::kQ4_1, "d", 0}, {DType::kQ4_1, "m", 2},
    {DType::kQ5_0, "d", 0},
    {DType::kQ5_1, "d", 0}, {DType::kQ5_1, "m", 2},
    {DType::kQ8_0, "d", 0},
    {DType::kQ8_1, "d", 0}, {DType::kQ8_1, "s", 2},
    {DType::kQ2_K, "d", 80}, {DType::kQ2_K, "dmin", 82},
    {DType::kQ3_K, "d", 108},
    {DType::kQ4_K, "d", 0}, {DType::kQ4_K, "dmin", 2},
    {DType::kQ5_K, "d", 0}, {DType::kQ5_K, "dmin", 2},
    {DType::kQ6_K, "d", 208},
    {DType::kQ8_K, "d", 0, ScaleEncoding::kF32},
    {DType::kIQ1_S, "d", 0},
    {DType::kIQ1_M, "d", 48, ScaleEncoding::kScatteredF16},
    {DType::kIQ2_XXS, "d", 0},
    {DType::kIQ2_XS, "d", 0},
    {DType::kIQ2_S, "d", 0},
    {DType::kIQ3_XXS, "d", 0},
    {DType::kIQ3_S, "d", 0},
    {DType::kIQ4_NL, "d", 0},
    {DType::kIQ4_XS, "d", 0},
    {DType::kTQ1_0, "d", 52},
    {DType::kTQ2_0, "d", 64},
    {DType::kMXFP4, "d", 0, ScaleEncoding::kE8M0},
    {DType::kNVFP4, "d", 0, ScaleEncoding::kUnsignedE4M3, 4},
};
// clang-format on

// A scale can be non-finite only if these bits of this byte of it are all set.
struct TopExponentBits {
  int byte;
  std::uint8_t mask;
};

TopExponentBits TopExponentBitsOf(ScaleEncoding encoding) {
  switch (encoding) {
    case ScaleEncoding::kF16:
      return {1, 0x7C};
    case ScaleEncoding::kScatteredF16:
      return {7, 0x70};
    case ScaleEncoding::kF32:
      return {3, 0x7F};
    case ScaleEncoding::kE8M0:
      return {0, 0xFF};
    default:
      return {0, 0x7F};
  }
}

}  // namespace

std::span<const ScaleField> ScaleFieldsOf(DType dtype) {
  const auto is_of_type = [dtype](const ScaleField& field) { return field.dtype == dtype; };
  const auto* first = std::find_if(std::begin(kScaleFields), std::end(kScaleFields), is_of_type);
  return {first, std::find_if_not(first, std::end(kScaleFields), is_of_type)};
}

float ScaleValue(ScaleEncoding encoding, std::uint32_t bits) {
  switch (encoding) {
    case ScaleEncoding::kF32:
      return std::bit_cast<float>(bits);
    case ScaleEncoding::kE8M0:
      return FloatOfBits(DType::kF8_E8M0, bits);
    case ScaleEncoding::kUnsignedE4M3:
      return FloatOfBits(DType::kF8_E4M3, bits & 0x7F);
    default:
      return FloatOfHalf(static_cast<std::uint16_t>(bits));
  }
}

bool MayHaveNonFiniteScale(const ScaleField& field, std::span<const std::byte> blocks) {
  const TopExponentBits top = TopExponentBitsOf(field.encoding);
  const int stride = Info(field.dtype).block_bytes;
  for (int i = 0; i < field.count && !blocks.empty(); ++i) {
    if (AnyByteHasAll(top.mask, blocks.subspan(field.offset + top.byte + i), stride)) return true;
  }
  return false;
}

// Without their signs, patterns ascend as their magnitudes do, with NaN last. Taking one from each
// makes zero wrap round to the top, out of the way of the minimum.
MagnitudeRange RangeOfHalfScales(const ScaleField& field, std::span<const std::byte> blocks) {
  const std::size_t stride = Info(field.dtype).block_bytes;
  unsigned below_least = ~0U;
  unsigned greatest = 0;
  for (std::size_t at = 0; at < blocks.size(); at += stride) {
    const unsigned magnitude = Block(&blocks[at]).Get<std::uint16_t>(field.offset) & 0x7FFFU;
    below_least = std::min(below_least, magnitude - 1);
    greatest = std::max(greatest, magnitude);
  }
  return {FloatOfHalf(below_least + 1), FloatOfHalf(greatest)};
}

}  // namespace ckptest::detail
