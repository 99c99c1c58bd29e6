// The types whose four-bit codes pick one of 16 unevenly spaced levels.
#include <array>
#include <bit>
#include <cstdint>

#include "dtypes/block_decoders.h"
#include "dtypes/blocks/block.h"
#include "dtypes/blocks/group_scales.h"

namespace ckptest::detail {
namespace {

using Codebook = std::array<float, 16>;

// ggml doubles E2M1's levels, drops its negative zero, and halves the scales to match.
constexpr Codebook kDoubledE2m1 = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// 2^(byte - 128). As in ggml, FF is a number here; only a scale check calls it NaN.
float HalvedE8m0(int byte) {
  return std::bit_cast<float>(byte < 2 ? 0x00200000 << byte : (byte - 1) << 23);
}

// As in ggml, 7F is zero and the top bit is ignored, so that FF is 480 before it is halved.
float HalvedUnsignedE4m3(int byte) {
  if (byte == 0x7F) return 0;
  const int magnitude = byte & 0x7F;
  if (magnitude < 8) return static_cast<float>(magnitude) * 0x1p-10F;
  return std::bit_cast<float>((magnitude << 20) + (119 << 23));
}

// The low nibbles of kBytes bytes, and then their high nibbles.
template <int kBytes>
void LookUpNibbles(Block block, int offset, const Codebook& levels, float scale, float* values) {
  const auto packed = block.Get<std::array<std::uint8_t, kBytes>>(offset);
  for (int i = 0; i < kBytes; ++i) {
    values[i] = scale * levels[packed[i] & 15];
    values[kBytes + i] = scale * levels[packed[i] >> 4];
  }
}

}  // namespace

template <>
void DecodeBlocks<DType::kIQ4_NL>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<32, 18>(in, blocks, out, [](Block block, float* values) {
    LookUpNibbles<16>(block, 2, kIq4Levels, block.Half(0), values);
  });
}

template <>
void DecodeBlocks<DType::kIQ4_XS>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<256, 136>(in, blocks, out, [](Block block, float* values) {
    const std::array<float, 8> scales = ScalesOfIQ4_XS(block);
    for (int group = 0; group < 8; ++group) {
      LookUpNibbles<16>(block, 8 + 16 * group, kIq4Levels, scales[group], values + 32 * group);
    }
  });
}

template <>
void DecodeBlocks<DType::kMXFP4>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<32, 17>(in, blocks, out, [](Block block, float* values) {
    LookUpNibbles<16>(block, 1, kDoubledE2m1, HalvedE8m0(block.Byte(0)), values);
  });
}

template <>
void DecodeBlocks<DType::kNVFP4>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<64, 36>(in, blocks, out, [](Block block, float* values) {
    for (int group = 0; group < 4; ++group) {
      const float scale = HalvedUnsignedE4m3(block.Byte(group));
      LookUpNibbles<8>(block, 4 + 8 * group, kDoubledE2m1, scale, values + 16 * group);
    }
  });
}

}  // namespace ckptest::detail
