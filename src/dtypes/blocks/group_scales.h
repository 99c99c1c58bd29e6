// What the decoders and the grids both need of the types with several scales to a block.
#pragma once

#include <array>
#include <cstdint>

#include "dtypes/blocks/block.h"

namespace ckptest::detail {

inline constexpr std::array<float, 16> kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                     1,    13,   25,  38,  53,  69,  89,  113};

// The scales of the eight groups of Q4_K and Q5_K, then their minimums, a byte each. Twelve bytes
// hold these 16 six-bit numbers: the first four of each kind whole, with the top bits of the last
// four above.
inline std::array<std::uint32_t, 4> SixBitFactors(Block block) {
  const auto words = block.Get<std::array<std::uint32_t, 3>>(4);
  return {words[0] & 0x3F3F3F3F, (words[2] & 0x0F0F0F0F) | (words[0] >> 2 & 0x30303030),
          words[1] & 0x3F3F3F3F, (words[2] >> 4 & 0x0F0F0F0F) | (words[1] >> 2 & 0x30303030)};
}

template <std::size_t kGroups>
std::array<float, kGroups> SignedSixBitScales(float d, const std::array<std::uint8_t, kGroups>& low,
                                              const std::array<std::uint8_t, kGroups>& high) {
  std::array<float, kGroups> scales;
  for (std::size_t i = 0; i < kGroups; ++i) {
    scales[i] = d * static_cast<float>(low[i] + 16 * high[i] - 32);
  }
  return scales;
}

inline std::array<float, 16> ScalesOfQ3_K(Block block) {
  return SignedSixBitScales(block.Half(108), block.Codes<4, 16, 8>(96), block.Codes<2, 16, 4>(104));
}

inline std::array<float, 8> ScalesOfIQ4_XS(Block block) {
  return SignedSixBitScales(block.Half(0), block.Codes<4, 8>(4), block.Codes<2, 8>(2));
}

}  // namespace ckptest::detail
