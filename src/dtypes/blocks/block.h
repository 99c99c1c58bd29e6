// Reads the fields of one ggml block by their byte offsets:
//
//   const float d = block.Half(0);
//   const auto codes = block.Codes<4, 32, 16>(2);  // 32 nibbles, in planes of 16.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace ckptest::detail {

// Inline, since the smallest blocks have one for every 32 values. No step has a subnormal operand,
// which would be slow, and Q6_K's scales usually are subnormal.
inline float FloatOfHalf(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7FFFU;
  std::uint32_t wide = (magnitude << 13) + (112U << 23);
  if (magnitude >= 0x7C00) wide |= 0x7F800000U;
  if (magnitude < 0x0400) {
    wide = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return std::bit_cast<float>(wide | (bits & 0x8000U) << 16);
}

class Block {
 public:
  explicit Block(const std::byte* bytes) : bytes_(reinterpret_cast<const std::uint8_t*>(bytes)) {}

  const std::uint8_t* data() const { return bytes_; }

  template <class T>
  T Get(int offset) const {
    T value;
    std::memcpy(&value, bytes_ + offset, sizeof value);
    return value;
  }

  int Byte(int offset) const { return bytes_[offset]; }
  float Half(int offset) const { return FloatOfHalf(Get<std::uint16_t>(offset)); }

  // The f16 that IQ1_M spreads over the top nibbles of four 16-bit words.
  std::uint16_t ScatteredBits(int offset) const {
    const auto words = Get<std::uint64_t>(offset);
    return static_cast<std::uint16_t>((words >> 12 & 0xF) | (words >> 24 & 0xF0) |
                                      (words >> 36 & 0xF00) | (words >> 48 & 0xF000));
  }

  // kCount codes of kBits bits. ggml packs them in planes: the lowest bits of kPlane bytes in a row
  // are kPlane codes in a row, their next bits are the next codes, and so on.
  template <int kBits, int kCount, int kPlane = 1>
  std::array<std::uint8_t, kCount> Codes(int offset) const {
    constexpr int kPerByte = 8 / kBits;
    const auto packed = Get<std::array<std::uint8_t, kCount / kPerByte>>(offset);
    std::array<std::uint8_t, kCount> codes;
    for (int plane = 0; plane < kCount / kPlane; ++plane) {
      const std::uint8_t* in = &packed[plane / kPerByte * kPlane];
      const int shift = plane % kPerByte * kBits;
      for (int i = 0; i < kPlane; ++i) {
        codes[plane * kPlane + i] = in[i] >> shift & ((1 << kBits) - 1);
      }
    }
    return codes;
  }

 private:
  const std::uint8_t* bytes_;
};

// Calls decode(block, values) for each block of kBytes bytes and kValues values.
template <int kValues, int kBytes, class DecodeOne>
void ForEachBlock(const std::byte* in, std::int64_t blocks, float* out, const DecodeOne& decode) {
  for (std::int64_t i = 0; i < blocks; ++i) decode(Block(in + i * kBytes), out + i * kValues);
}

}  // namespace ckptest::detail
