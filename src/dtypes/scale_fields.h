// Where each of ggml's block types keeps its scales, and how they are encoded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "ckptest/dtype.h"
#include "dtypes/blocks/block.h"

namespace ckptest::detail {

enum class ScaleEncoding {
  kF16,
  kScatteredF16,  // IQ1_M's: the top nibbles of four 16-bit words.
  kF32,
  kE8M0,
  kUnsignedE4M3,  // The top bit is ignored.
};

struct ScaleField {
  DType dtype;
  std::string_view name;
  int offset;
  ScaleEncoding encoding = ScaleEncoding::kF16;
  int count = 1;  // NVFP4 has four bytes in a row, each for a quarter of the block.
};

// Empty unless the type is quantised. The first is always "d", the main scale.
std::span<const ScaleField> ScaleFieldsOf(DType dtype);

// The bit pattern of scale `index` of a block's field.
inline std::uint32_t ScaleBits(const ScaleField& field, Block block, int index = 0) {
  switch (field.encoding) {
    case ScaleEncoding::kF16:
      return block.Get<std::uint16_t>(field.offset);
    case ScaleEncoding::kScatteredF16:
      return block.ScatteredBits(field.offset);
    case ScaleEncoding::kF32:
      return block.Get<std::uint32_t>(field.offset);
    default:
      return block.Byte(field.offset + index);
  }
}

// E8M0's FF and E4M3's 7F and FF are NaN, although ggml decodes them as numbers.
float ScaleValue(ScaleEncoding encoding, std::uint32_t bits);

// A quick look at one byte of each scale. False means that all scales of the blocks are finite.
bool MayHaveNonFiniteScale(const ScaleField& field, std::span<const std::byte> blocks);

// The least magnitude other than zero (zero if there is none), and the greatest (NaN if any is).
struct MagnitudeRange {
  float least;
  float greatest;
};

// For a field of ScaleEncoding::kF16.
MagnitudeRange RangeOfHalfScales(const ScaleField& field, std::span<const std::byte> blocks);

}  // namespace ckptest::detail
