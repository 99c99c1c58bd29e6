#include "dtypes/block_grids.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "dtypes/blocks/block.h"
#include "dtypes/blocks/group_scales.h"
#include "dtypes/dtype_table.h"
#include "dtypes/scale_fields.h"

namespace ckptest::detail {
namespace {

// Each of these reads one block.

void ReadOneScale(Block block, float* scales, float*) { *scales = block.Half(0); }

void ReadScaleAndOffset(Block block, float* scales, float* offsets) {
  *scales = block.Half(0);
  *offsets = block.Half(2);
}

void ReadNibbleFactors(Block block, float* scales, float* offsets) {
  const float d = block.Half(80);
  const float dmin = block.Half(82);
  const auto factors = block.Get<std::array<std::uint8_t, 16>>(0);
  for (int i = 0; i < 16; ++i) scales[i] = d * static_cast<float>(factors[i] & 15);
  for (int i = 0; i < 16; ++i) offsets[i] = -dmin * static_cast<float>(factors[i] >> 4);
}

void ReadSixBitFactors(Block block, float* scales, float* offsets) {
  const float d = block.Half(0);
  const float dmin = block.Half(2);
  const auto factors = std::bit_cast<std::array<std::uint8_t, 16>>(SixBitFactors(block));
  std::array<float, 16> wide;
  for (int i = 0; i < 16; ++i) wide[i] = factors[i];
  for (int i = 0; i < 8; ++i) scales[i] = d * wide[i];
  for (int i = 0; i < 8; ++i) offsets[i] = -dmin * wide[8 + i];
}

void ReadByteFactors(Block block, float* scales, float*) {
  const float d = block.Half(208);
  const auto factors = block.Get<std::array<std::int8_t, 16>>(192);
  for (int i = 0; i < 16; ++i) scales[i] = d * static_cast<float>(factors[i]);
}

template <auto kScalesOf>
void ReadScalesBy(Block block, float* scales, float*) {
  std::ranges::copy(kScalesOf(block), scales);
}

template <ScaleEncoding kEncoding, int kGroups>
void ReadByteScales(Block block, float* scales, float*) {
  for (int i = 0; i < kGroups; ++i) scales[i] = ScaleValue(kEncoding, block.Byte(i));
}

template <DType kType, int kGroup, auto kReadBlock>
BlockGrid GridReadBy(Levels levels) {
  const auto read = [](const std::byte* in, std::int64_t blocks, float* scales, float* offsets) {
    const std::int64_t bytes = Info(kType).block_bytes;
    const std::int64_t groups = Info(kType).block_values / kGroup;
    for (std::int64_t i = 0; i < blocks; ++i) {
      kReadBlock(Block(in + i * bytes), scales + i * groups, offsets + i * groups);
    }
  };
  return {std::move(levels), kGroup, read};
}

}  // namespace

std::optional<BlockGrid> BlockGridOf(DType dtype) {
  using enum DType;
  using ScaleEncoding::kE8M0, ScaleEncoding::kUnsignedE4M3;
  // clang-format off
  switch (dtype) {
    case kQ4_0:   return GridReadBy<kQ4_0, 32, ReadOneScale>(Levels::Integers(-8, 7));
    case kQ5_0:   return GridReadBy<kQ5_0, 32, ReadOneScale>(Levels::Integers(-16, 15));
    case kQ8_0:   return GridReadBy<kQ8_0, 32, ReadOneScale>(Levels::Integers(-127, 127));
    case kQ4_1:   return GridReadBy<kQ4_1, 32, ReadScaleAndOffset>(Levels::Integers(0, 15));
    case kQ5_1:   return GridReadBy<kQ5_1, 32, ReadScaleAndOffset>(Levels::Integers(0, 31));
    case kQ2_K:   return GridReadBy<kQ2_K, 16, ReadNibbleFactors>(Levels::Integers(0, 3));
    case kQ3_K:   return GridReadBy<kQ3_K, 16, ReadScalesBy<ScalesOfQ3_K>>(Levels::Integers(-4, 3));
    case kQ4_K:   return GridReadBy<kQ4_K, 32, ReadSixBitFactors>(Levels::Integers(0, 15));
    case kQ5_K:   return GridReadBy<kQ5_K, 32, ReadSixBitFactors>(Levels::Integers(0, 31));
    case kQ6_K:   return GridReadBy<kQ6_K, 16, ReadByteFactors>(Levels::Integers(-32, 31));
    case kIQ4_NL: return GridReadBy<kIQ4_NL, 32, ReadOneScale>(Levels::Table(kIq4Levels));
    case kIQ4_XS: return GridReadBy<kIQ4_XS, 32, ReadScalesBy<ScalesOfIQ4_XS>>(Levels::Table(kIq4Levels));
    case kMXFP4:  return GridReadBy<kMXFP4, 32, ReadByteScales<kE8M0, 1>>(Levels::Floats(kF4));
    case kNVFP4:  return GridReadBy<kNVFP4, 16, ReadByteScales<kUnsignedE4M3, 4>>(Levels::Floats(kF4));
    default:      return std::nullopt;
  }
  // clang-format on
}

}  // namespace ckptest::detail
