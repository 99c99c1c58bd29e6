// The IQ1, IQ2 and IQ3 types, whose codes pick points of 4 or 8 coordinates from a grid. IQ2 and
// IQ3 store magnitudes and signs apart; IQ1 shifts each point by an eighth, up or down.
#include <array>
#include <cstdint>

#include "dtypes/block_decoders.h"
#include "dtypes/blocks/block.h"
#include "dtypes/blocks/iq_grids.h"

namespace ckptest::detail {
namespace {

// For each byte of sign bits, its eight factors.
constexpr auto kSignFactors = [] {
  std::array<std::array<float, 8>, 256> factors{};
  for (int signs = 0; signs < 256; ++signs) {
    for (int i = 0; i < 8; ++i) factors[signs][i] = (signs >> i & 1) != 0 ? -1 : 1;
  }
  return factors;
}();

// Seven stored signs; the eighth makes the number of negative values even.
unsigned WithParitySign(unsigned word) {
  const unsigned seven = word & 127;
  unsigned parity = seven ^ seven >> 4;
  parity = 0x6996U >> (parity & 15) & 1;
  return seven | parity << 7;
}

template <std::size_t kWidth>
void StoreSignedPoint(std::array<std::int8_t, kWidth> point, unsigned signs, float scale,
                      float* __restrict values) {
  for (std::size_t i = 0; i < kWidth; ++i) {
    values[i] = scale * static_cast<float>(point[i]) * kSignFactors[signs][i];
  }
}

void StoreShiftedPoint(std::array<std::int8_t, 8> point, bool down, float scale, float* values) {
  const float shift = down ? -0.125F : 0.125F;
  for (int i = 0; i < 8; ++i) values[i] = scale * (static_cast<float>(point[i]) + shift);
}

float OddMultiple(float d, unsigned code) { return d * static_cast<float>(2 * code + 1); }

}  // namespace

template <>
void DecodeBlocks<DType::kIQ1_S>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<256, 50>(in, blocks, out, [](Block block, float* values) {
    const float d = block.Half(0);
    for (int i = 0; i < 32; ++i) {
      // Four points share a word: three index bits of each, a scale, and the shift's direction.
      const unsigned word = block.Get<std::uint16_t>(34 + i / 4 * 2);
      const unsigned index = block.Byte(2 + i) | (word >> i % 4 * 3 & 7) << 8;
      StoreShiftedPoint(kIq1Grid[index], word >> 15 != 0, OddMultiple(d, word >> 12 & 7),
                        values + 8 * i);
    }
  });
}

template <>
void DecodeBlocks<DType::kIQ1_M>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<256, 56>(in, blocks, out, [](Block block, float* values) {
    const float d = FloatOfHalf(block.ScatteredBits(48));
    const auto high = block.Codes<4, 32>(32);  // Three index bits, and the shift's direction.
    for (int i = 0; i < 32; ++i) {
      const unsigned scales = block.Get<std::uint16_t>(48 + i / 8 * 2);
      const float scale = OddMultiple(d, scales >> i / 2 % 4 * 3 & 7);
      StoreShiftedPoint(kIq1Grid[block.Byte(i) | (high[i] & 7) << 8], high[i] >= 8, scale,
                        values + 8 * i);
    }
  });
}

template <>
void DecodeBlocks<DType::kIQ2_XXS>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<256, 66>(in, blocks, out, [](Block block, float* values) {
    const float d = block.Half(0);
    for (int i = 0; i < 32; ++i) {
      // Four indices, then a word of their signs and their scale.
      const int group = 2 + i / 4 * 8;
      const auto word = block.Get<std::uint32_t>(group + 4);
      StoreSignedPoint(kIq2XxsGrid[block.Byte(group + i % 4)], WithParitySign(word >> i % 4 * 7),
                       OddMultiple(d, word >> 28) / 8, values + 8 * i);
    }
  });
}

template <>
void DecodeBlocks<DType::kIQ2_XS>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<256, 74>(in, blocks, out, [](Block block, float* values) {
    const float d = block.Half(0);
    const auto scales = block.Codes<4, 16>(66);
    for (int i = 0; i < 32; ++i) {
      const unsigned word = block.Get<std::uint16_t>(2 + 2 * i);
      StoreSignedPoint(kIq2XsGrid[word & 511], WithParitySign(word >> 9),
                       OddMultiple(d, scales[i / 2]) / 8, values + 8 * i);
    }
  });
}

template <>
void DecodeBlocks<DType::kIQ2_S>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<256, 82>(in, blocks, out, [](Block block, float* values) {
    const float d = block.Half(0);
    const auto high = block.Codes<2, 32>(66);
    const auto scales = block.Codes<4, 16>(74);
    for (int i = 0; i < 32; ++i) {
      StoreSignedPoint(kIq2SGrid[block.Byte(2 + i) | high[i] << 8], block.Byte(34 + i),
                       OddMultiple(d, scales[i / 2]) / 8, values + 8 * i);
    }
  });
}

template <>
void DecodeBlocks<DType::kIQ3_XXS>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<256, 98>(in, blocks, out, [](Block block, float* values) {
    const float d = block.Half(0);
    for (int i = 0; i < 64; ++i) {
      // Eight points share a word of signs and a scale; two share each seven bits of it.
      const auto word = block.Get<std::uint32_t>(66 + i / 8 * 4);
      const unsigned signs = WithParitySign(word >> i / 2 % 4 * 7) >> i % 2 * 4;
      StoreSignedPoint(kIq3XxsGrid[block.Byte(2 + i)], signs, OddMultiple(d, word >> 28) / 4,
                       values + 4 * i);
    }
  });
}

template <>
void DecodeBlocks<DType::kIQ3_S>(const std::byte* in, std::int64_t blocks, float* out) {
  ForEachBlock<256, 110>(in, blocks, out, [](Block block, float* values) {
    const float d = block.Half(0);
    const auto high = block.Codes<1, 64>(66);
    const auto signs = block.Codes<4, 64>(74);
    const auto scales = block.Codes<4, 8>(106);
    for (int i = 0; i < 64; ++i) {
      StoreSignedPoint(kIq3SGrid[block.Byte(2 + i) | high[i] << 8], signs[i],
                       OddMultiple(d, scales[i / 8]), values + 4 * i);
    }
  });
}

}  // namespace ckptest::detail
