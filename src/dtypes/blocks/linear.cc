// The types whose values are an integer code times a scale, some with an offset. The order of the
// float operations is part of each format: another would round differently.
#include <array>
#include <bit>
#include <cstdint>

#include "dtypes/block_decoders.h"
#include "dtypes/blocks/block.h"
#include "dtypes/blocks/group_scales.h"

namespace ckptest::detail {
namespace {

// For each byte, its eight bits as the fifth bits of eight codes.
constexpr auto kFifthBits = [] {
  std::array<std::array<std::uint8_t, 8>, 256> spread{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int i = 0; i < 8; ++i) spread[byte][i] = (byte >> i & 1) << 4;
  }
  return spread;
}();

// The 32 codes of Q5_0 and Q5_1: four bytes of fifth bits, then the nibbles.
inline std::array<std::uint8_t, 32> FiveBitCodes(Block block, int offset) {
  const auto fifth = std::bit_cast<std::array<std::uint8_t, 32>>(
      std::array{kFifthBits[block.Byte(offset)], kFifthBits[block.Byte(offset + 1)],
                 kFifthBits[block.Byte(offset + 2)], kFifthBits[block.Byte(offset + 3)]});
  auto codes = block.Codes<4, 32, 16>(offset + 4);
  for (int i = 0; i < 32; ++i) codes[i] |= fifth[i];
  return codes;
}

// A byte is a base-3 fraction of 256, and digit k of kPlane bytes is kPlane values in a row.
template <int kPlane, int kDigits>
void DecodeTrits(Block block, int offset, float scale, float* values) {
  auto fractions = block.Get<std::array<std::uint8_t, kPlane>>(offset);
  for (int digit = 0; digit < kDigits; ++digit) {
    for (int i = 0; i < kPlane; ++i) {
      const int tripled = fractions[i] * 3;
      values[digit * kPlane + i] = static_cast<float>((tripled >> 8) - 1) * scale;
      fractions[i] = static_cast<std::uint8_t>(tripled);
    }
  }
}

template <class Code, std::size_t kCount>
void ScaleCodes(const std::array<Code, kCount>& codes, int zero, float scale, float* values) {
  for (std::size_t i = 0; i < kCount; ++i) values[i] = static_cast<float>(codes[i] - zero) * scale;
}

void ScaleAndShiftCodes(const std::array<std::uint8_t, 32>& codes, float scale, float shift,
                        float* values) {
  for (int i = 0; i < 32; ++i) values[i] = static_cast<float>(codes[i]) * scale + shift;
}

}  // namespace

template <>
void DecodeBlocks<DType::kQ1_0>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<128, 18>(in, blocks, out, [](Block block, float* values) {
    const float d = block.Half(0);
    const auto positive = block.Codes<1, 128>(2);
    for (int i = 0; i < 128; ++i) values[i] = static_cast<float>(2 * positive[i] - 1) * d;
  });
}

template <>
void DecodeBlocks<DType::kQ2_0>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<64, 18>(in, blocks, out, [](Block block, float* values) {
    ScaleCodes(block.Codes<2, 64>(2), 1, block.Half(0), values);
  });
}

template <>
void DecodeBlocks<DType::kQ4_1>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<32, 20>(in, blocks, out, [](Block block, float* values) {
    ScaleAndShiftCodes(block.Codes<4, 32, 16>(4), block.Half(0), block.Half(2), values);
  });
}

template <>
void DecodeBlocks<DType::kQ5_0>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<32, 22>(in, blocks, out, [](Block block, float* values) {
    ScaleCodes(FiveBitCodes(block, 2), 16, block.Half(0), values);
  });
}

template <>
void DecodeBlocks<DType::kQ5_1>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<32, 24>(in, blocks, out, [](Block block, float* values) {
    ScaleAndShiftCodes(FiveBitCodes(block, 4), block.Half(0), block.Half(2), values);
  });
}

template <>
void DecodeBlocks<DType::kQ8_1>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<32, 36>(in, blocks, out, [](Block block, float* values) {
    ScaleCodes(block.Get<std::array<std::int8_t, 32>>(4), 0, block.Half(0), values);
  });
}

template <>
void DecodeBlocks<DType::kQ2_K>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<256, 84>(in, blocks, out, [](Block block, float* values) {
    const float d = block.Half(80);
    const float dmin = block.Half(82);
    const auto codes = block.Codes<2, 256, 32>(16);
    for (int group = 0; group < 16; ++group, values += 16) {
      const float scale = d * static_cast<float>(block.Byte(group) & 15);
      const float min = dmin * static_cast<float>(block.Byte(group) >> 4);
      for (int i = 0; i < 16; ++i) {
        values[i] = scale * static_cast<float>(codes[16 * group + i]) - min;
      }
    }
  });
}

template <>
void DecodeBlocks<DType::kQ3_K>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<256, 110>(in, blocks, out, [](Block block, float* values) {
    const auto high = block.Codes<1, 256, 32>(0);
    const auto low = block.Codes<2, 256, 32>(32);
    const std::array<float, 16> scales = ScalesOfQ3_K(block);
    for (int group = 0; group < 16; ++group, values += 16) {
      const float scale = scales[group];
      for (int i = 0; i < 16; ++i) {
        values[i] = scale * static_cast<float>(low[16 * group + i] + 4 * high[16 * group + i] - 4);
      }
    }
  });
}

template <>
void DecodeBlocks<DType::kQ8_K>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<256, 292>(in, blocks, out, [](Block block, float* values) {
    ScaleCodes(block.Get<std::array<std::int8_t, 256>>(4), 0, block.Get<float>(0), values);
  });
}

template <>
void DecodeBlocks<DType::kTQ1_0>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<256, 54>(in, blocks, out, [](Block block, float* values) {
    const float d = block.Half(52);
    DecodeTrits<32, 5>(block, 0, d, values);
    DecodeTrits<16, 5>(block, 32, d, values + 160);
    DecodeTrits<4, 4>(block, 48, d, values + 240);
  });
}

template <>
void DecodeBlocks<DType::kTQ2_0>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<256, 66>(in, blocks, out, [](Block block, float* values) {
    ScaleCodes(block.Codes<2, 256, 32>(0), 1, block.Half(64), values);
  });
}

}  // namespace ckptest::detail
