// The five types of which most published GGUF files are made.
#include <array>
#include <cstdint>

#include "dtypes/block_decoders.h"
#include "dtypes/blocks/block.h"
#include "dtypes/blocks/group_scales.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dtypes/blocks/common_simd.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// No type has fewer than 16 values in a row with one scale.
using FloatTag = hn::CappedTag<float, 16>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Ints = hn::Vec<IntTag>;

HWY_INLINE int Step() { return static_cast<int>(hn::Lanes(FloatTag())); }
HWY_INLINE Ints Splat(int value) { return hn::Set(IntTag(), value); }

template <class Byte>
HWY_INLINE Ints Widen(const Byte* bytes) {
  return hn::PromoteTo(IntTag(), hn::LoadU(hn::Rebind<Byte, FloatTag>(), bytes));
}

HWY_INLINE Ints LowNibble(Ints bytes) { return hn::And(bytes, Splat(15)); }
HWY_INLINE Ints HighNibble(Ints bytes) { return hn::ShiftRight<4>(bytes); }

HWY_INLINE void StoreScaled(Ints codes, float scale, float* out) {
  const FloatTag f;
  hn::StoreU(hn::Mul(hn::ConvertTo(f, codes), hn::Set(f, scale)), f, out);
}

// An f16 times six bits times five fits a float exactly, so fusing the subtraction changes nothing.
HWY_INLINE void StoreLessMin(Ints codes, float scale, float min, float* out) {
  const FloatTag f;
  hn::StoreU(hn::MulSub(hn::ConvertTo(f, codes), hn::Set(f, scale), hn::Set(f, min)), f, out);
}

// The scales of the eight groups of Q4_K and Q5_K, then their minimums.
HWY_INLINE std::array<float, 16> GroupFactors(Block block) {
  const std::array<std::uint32_t, 4> codes = SixBitFactors(block);
  const hn::CappedTag<float, 8> f;
  const hn::RebindToSigned<decltype(f)> i32;
  const hn::Rebind<std::uint8_t, decltype(f)> u8;
  std::array<float, 16> factors;
  HWY_UNROLL(2)
  for (std::size_t i = 0; i < 16; i += hn::Lanes(f)) {
    const auto bytes = hn::LoadU(u8, reinterpret_cast<const std::uint8_t*>(codes.data()) + i);
    const auto d = hn::Set(f, block.Half(i < 8 ? 0 : 2));
    hn::StoreU(hn::Mul(d, hn::ConvertTo(f, hn::PromoteTo(i32, bytes))), f, &factors[i]);
  }
  return factors;
}

void DecodeQ4_0(const std::byte* in, std::int64_t blocks, float* HWY_RESTRICT out) {
  for (; blocks > 0; --blocks, in += 18, out += 32) {
    const Block block(in);
    const float d = block.Half(0);
    HWY_UNROLL(4)
    for (int i = 0; i < 16; i += Step()) {
      const Ints bytes = Widen(block.data() + 2 + i);
      StoreScaled(hn::Sub(LowNibble(bytes), Splat(8)), d, out + i);
      StoreScaled(hn::Sub(HighNibble(bytes), Splat(8)), d, out + 16 + i);
    }
  }
}

void DecodeQ8_0(const std::byte* in, std::int64_t blocks, float* HWY_RESTRICT out) {
  for (; blocks > 0; --blocks, in += 34, out += 32) {
    const float d = Block(in).Half(0);
    const auto* codes = reinterpret_cast<const std::int8_t*>(in + 2);
    HWY_UNROLL(4)
    for (int i = 0; i < 32; i += Step()) StoreScaled(Widen(codes + i), d, out + i);
  }
}

void DecodeQ4_K(const std::byte* in, std::int64_t blocks, float* HWY_RESTRICT out) {
  for (; blocks > 0; --blocks, in += 144) {
    const Block block(in);
    const std::array<float, 16> factors = GroupFactors(block);
    for (int group = 0; group < 8; group += 2, out += 64) {
      HWY_UNROLL(4)
      for (int i = 0; i < 32; i += Step()) {
        const Ints bytes = Widen(block.data() + 16 + 16 * group + i);
        StoreLessMin(LowNibble(bytes), factors[group], factors[group + 8], out + i);
        StoreLessMin(HighNibble(bytes), factors[group + 1], factors[group + 9], out + 32 + i);
      }
    }
  }
}

void DecodeQ5_K(const std::byte* in, std::int64_t blocks, float* HWY_RESTRICT out) {
  for (; blocks > 0; --blocks, in += 176, out += 256) {
    const Block block(in);
    const std::array<float, 16> factors = GroupFactors(block);
    HWY_UNROLL(4)
    for (int i = 0; i < 32; i += Step()) {
      Ints tops = hn::ShiftLeft<4>(Widen(block.data() + 16 + i));  // One bit for each group.
      HWY_UNROLL(4)
      for (int group = 0; group < 8; group += 2, tops = hn::ShiftRight<2>(tops)) {
        const Ints bytes = Widen(block.data() + 48 + 16 * group + i);
        const Ints first = hn::OrAnd(LowNibble(bytes), tops, Splat(16));
        const Ints second = hn::OrAnd(HighNibble(bytes), hn::ShiftRight<1>(tops), Splat(16));
        StoreLessMin(first, factors[group], factors[group + 8], out + 32 * group + i);
        StoreLessMin(second, factors[group + 1], factors[group + 9], out + 32 * group + 32 + i);
      }
    }
  }
}

// Bits 4 and 5 of `tops` complete the nibbles.
HWY_INLINE Ints SixBitCodes(Ints nibbles, Ints tops) {
  return hn::Sub(hn::OrAnd(nibbles, tops, Splat(48)), Splat(32));
}

void DecodeQ6_K(const std::byte* in, std::int64_t blocks, float* HWY_RESTRICT out) {
  for (; blocks > 0; --blocks, in += 210) {
    const Block block(in);
    const float d = block.Half(208);
    std::array<float, 16> scales;
    HWY_UNROLL(4)
    for (int i = 0; i < 16; i += Step()) {
      StoreScaled(Widen(reinterpret_cast<const std::int8_t*>(in + 192 + i)), d, &scales[i]);
    }
    for (int half = 0; half < 2; ++half, out += 128) {
      HWY_UNROLL(4)
      for (int i = 0; i < 32; i += Step()) {
        const Ints left = Widen(block.data() + 64 * half + i);
        const Ints right = Widen(block.data() + 64 * half + 32 + i);
        const Ints tops = Widen(block.data() + 128 + 32 * half + i);
        const float* scale = &scales[8 * half + i / 16];
        StoreScaled(SixBitCodes(LowNibble(left), hn::ShiftLeft<4>(tops)), scale[0], out + i);
        StoreScaled(SixBitCodes(LowNibble(right), hn::ShiftLeft<2>(tops)), scale[2], out + 32 + i);
        StoreScaled(SixBitCodes(HighNibble(left), tops), scale[4], out + 64 + i);
        StoreScaled(SixBitCodes(HighNibble(right), hn::ShiftRight<2>(tops)), scale[6],
                    out + 96 + i);
      }
    }
  }
}

}  // namespace
}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(DecodeQ4_0);
HWY_EXPORT(DecodeQ8_0);
HWY_EXPORT(DecodeQ4_K);
HWY_EXPORT(DecodeQ5_K);
HWY_EXPORT(DecodeQ6_K);

template <>
void DecodeBlocks<DType::kQ4_0>(const std::byte* in, std::int64_t blocks, float* out) {
  HWY_DYNAMIC_DISPATCH(DecodeQ4_0)(in, blocks, out);
}

template <>
void DecodeBlocks<DType::kQ8_0>(const std::byte* in, std::int64_t blocks, float* out) {
  HWY_DYNAMIC_DISPATCH(DecodeQ8_0)(in, blocks, out);
}

template <>
void DecodeBlocks<DType::kQ4_K>(const std::byte* in, std::int64_t blocks, float* out) {
  HWY_DYNAMIC_DISPATCH(DecodeQ4_K)(in, blocks, out);
}

template <>
void DecodeBlocks<DType::kQ5_K>(const std::byte* in, std::int64_t blocks, float* out) {
  HWY_DYNAMIC_DISPATCH(DecodeQ5_K)(in, blocks, out);
}

template <>
void DecodeBlocks<DType::kQ6_K>(const std::byte* in, std::int64_t blocks, float* out) {
  HWY_DYNAMIC_DISPATCH(DecodeQ6_K)(in, blocks, out);
}

}  // namespace ckptest::detail
#endif
