#include <algorithm>
#include <cstring>

#include "models/decoding/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "models/decoding/kernels_simd.cc"
#include <hwy/foreach_target.h>

#include "dtypes/float_loads-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {

using HalfWordTag = hn::CappedTag<std::uint16_t, 2 * kMaxFloatLanes>;
using IndexTag = hn::RebindToSigned<FloatTag>;

template <class Tag>
HWY_INLINE std::int64_t LanesOf(Tag tag) {
  return static_cast<std::int64_t>(hn::Lanes(tag));
}

template <bool kHighFirst>
void SplitNibbles(const std::byte* in, std::int64_t count, std::uint8_t* out) {
  const HalfWordTag pairs;
  const hn::Rebind<std::uint8_t, HalfWordTag> bytes;
  for (std::int64_t i = 0; 2 * i < count; i += LanesOf(pairs)) {
    const auto both =
        hn::PromoteTo(pairs, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(in) + i));
    const auto apart = kHighFirst ? hn::Or(hn::ShiftRight<4>(both), hn::ShiftLeft<8>(both))
                                  : hn::Or(both, hn::ShiftLeft<4>(both));
    hn::StoreU(hn::And(apart, hn::Set(pairs, 0x0F0F)), pairs,
               reinterpret_cast<std::uint16_t*>(out) + i);
  }
}

void SplitNibblesHighFirstLanes(const std::byte* in, std::int64_t count, std::uint8_t* out) {
  SplitNibbles<true>(in, count, out);
}

// Eight fields fill `bits` bytes. Each lane takes eight, and moves their halves apart three times.
void SplitFieldsLanes(const std::byte* in, int bits, std::int64_t count, std::uint8_t* out) {
  if (bits == 4) return SplitNibbles<false>(in, count, out);
  auto* const octets = reinterpret_cast<std::uint64_t*>(out);
  const std::int64_t octet_count = (count + 7) / 8;
  for (std::int64_t i = 0; i < octet_count; ++i) std::memcpy(octets + i, in + i * bits, 8);

  const hn::CappedTag<std::uint64_t, 8> tag;
  const auto low_bits = [](int width) { return (std::uint64_t{1} << width) - 1; };
  const std::uint64_t masks[] = {low_bits(4 * bits), low_bits(2 * bits) * 0x0000000100000001,
                                 low_bits(bits) * 0x0001000100010001};
  for (std::int64_t i = 0; i < octet_count; i += LanesOf(tag)) {
    auto fields = hn::LoadU(tag, octets + i);
    for (int round = 0; round < 3; ++round) {
      const auto mask = hn::Set(tag, masks[round]);
      const auto upper = hn::And(hn::ShiftRightSame(fields, (4 >> round) * bits), mask);
      fields = hn::Or(hn::And(fields, mask), hn::ShiftLeftSame(upper, 32 >> round));
    }
    hn::StoreU(fields, tag, octets + i);
  }
}

template <class Integer>
HWY_INLINE hn::Vec<IndexTag> LoadIntegers(const Integer* in) {
  if constexpr (sizeof(Integer) == 4) {
    return hn::LoadU(IndexTag(), in);
  } else {
    return hn::PromoteTo(IndexTag(), hn::LoadU(hn::Rebind<Integer, FloatTag>(), in));
  }
}

template <class Integer>
void WidenIntegers(const Integer* in, std::int64_t count, float* out) {
  for (std::int64_t i = 0; i < count; i += LanesOf(FloatTag())) {
    hn::StoreU(hn::ConvertTo(FloatTag(), LoadIntegers(in + i)), FloatTag(), out + i);
  }
}

// E5M2 is the upper byte of an f16. E4M3 lies one bit lower, where it stands for a 256th of its
// value. That shift leaves a copy of the sign in bit 14, which must be 0 except in a NaN, whose
// seven ones carry into it.
template <bool kIsE4M3>
void WidenFloat8(const std::uint8_t* in, std::int64_t count, float* out) {
  const hn::RebindToSigned<HalfWordTag> halves;
  const hn::Rebind<std::int8_t, HalfWordTag> bytes;
  constexpr int kShift = kIsE4M3 ? 7 : 8;
  constexpr std::int64_t kRun = 512;
  HWY_ALIGN std::int16_t run[kRun];
  for (std::int64_t first = 0; first < count; first += kRun) {
    const std::int64_t length = std::min(kRun, count - first);
    const auto* codes = reinterpret_cast<const std::int8_t*>(in + first);
    for (std::int64_t i = 0; i < length; i += LanesOf(halves)) {
      auto half = hn::ShiftLeft<kShift>(hn::PromoteTo(halves, hn::LoadU(bytes, codes + i)));
      if constexpr (kIsE4M3) {
        const auto carried = hn::Add(half, hn::Set(halves, 0x80));
        half = hn::Xor(half, hn::And(carried, hn::Set(halves, 0x4000)));
      }
      hn::Store(half, halves, run + i);
    }
    for (std::int64_t i = 0; i < length; i += LanesOf(FloatTag())) {
      const FloatVec values = F16Lanes::Load(reinterpret_cast<const std::byte*>(run + i));
      hn::StoreU(kIsE4M3 ? hn::Mul(values, hn::Set(FloatTag(), 256.0F)) : values, FloatTag(),
                 out + first + i);
    }
  }
}

void WidenBytesLanes(DType dtype, const std::uint8_t* in, std::int64_t count, float* out) {
  if (dtype == DType::kF8_E4M3) return WidenFloat8<true>(in, count, out);
  if (dtype == DType::kF8_E5M2) return WidenFloat8<false>(in, count, out);
  if (dtype == DType::kU8) return WidenIntegers(in, count, out);
  WidenIntegers(reinterpret_cast<const std::int8_t*>(in), count, out);
}

void WidenNibbleOfWordsLanes(const std::byte* in, int shift, std::int64_t count, float* out) {
  for (std::int64_t i = 0; i < count; i += LanesOf(FloatTag())) {
    const auto words = LoadIntegers(reinterpret_cast<const std::int32_t*>(in) + i);
    const auto codes = hn::And(hn::ShiftRightSame(words, shift), hn::Set(IndexTag(), 15));
    hn::StoreU(hn::ConvertTo(FloatTag(), codes), FloatTag(), out + i);
  }
}

// Shuffles pick from a table of a few vectors several times faster than a gather does.
template <int kVectors, class Index>
void LookUpByShuffles(const float* table, const Index* indices, std::int64_t count, float* out) {
  const FloatTag floats;
  const auto lanes = static_cast<std::int32_t>(hn::Lanes(floats));
  HWY_ALIGN float held[kVectors * kMaxFloatLanes];  // No store to `out` can change a copy.
  std::copy_n(table, kVectors * lanes, held);
  for (std::int64_t i = 0; i < count; i += lanes) {
    const auto index = LoadIntegers(indices + i);
    const auto lane = hn::IndicesFromVec(floats, hn::And(index, hn::Set(IndexTag(), lanes - 1)));
    FloatVec values = hn::TableLookupLanes(hn::Load(floats, held), lane);
    for (std::int32_t part = 1; part < kVectors; ++part) {
      const auto is_here = hn::Gt(index, hn::Set(IndexTag(), part * lanes - 1));
      values =
          hn::IfThenElse(hn::RebindMask(floats, is_here),
                         hn::TableLookupLanes(hn::Load(floats, held + part * lanes), lane), values);
    }
    hn::StoreU(values, floats, out + i);
  }
}

template <class Index>
void LookUpAny(std::span<const float> table, const Index* indices, std::int64_t count, float* out) {
  const std::size_t lanes = hn::Lanes(FloatTag());
  if (table.size() <= lanes) return LookUpByShuffles<1>(table.data(), indices, count, out);
  if (table.size() <= 2 * lanes) return LookUpByShuffles<2>(table.data(), indices, count, out);
  if (table.size() <= 4 * lanes) return LookUpByShuffles<4>(table.data(), indices, count, out);
  for (std::int64_t i = 0; i < count; ++i) out[i] = table[indices[i]];
}

void LookUpBytesLanes(std::span<const float> table, const std::uint8_t* indices, std::int64_t count,
                      float* out) {
  LookUpAny(table, indices, count, out);
}

void LookUpWordsLanes(std::span<const float> table, const std::int32_t* indices, std::int64_t count,
                      float* out) {
  LookUpAny(table, indices, count, out);
}

HWY_INLINE FloatVec Rescaled(const float* in, FloatVec zero, FloatVec scale, FloatVec offset) {
  return hn::Add(hn::Mul(hn::Sub(hn::LoadU(FloatTag(), in), zero), scale), offset);
}

HWY_INLINE FloatVec LoadPerValue(PerGroup each, std::int64_t first) {
  return each.step == 0 ? hn::Set(FloatTag(), *each.numbers)
                        : hn::LoadU(FloatTag(), each.numbers + first);
}

void RescaleLanes(const float* in, const Rescaling& by, std::span<float> result) {
  const FloatTag floats;
  const std::int64_t lanes = LanesOf(floats);
  const std::int64_t count = std::ssize(result);
  float* const out = result.data();
  auto [zeros, scales, offsets, group, phase] = by;
  std::int64_t i = 0;
  if (group == 1) {
    for (; i + lanes <= count; i += lanes) {
      hn::StoreU(Rescaled(in + i, LoadPerValue(zeros, i), LoadPerValue(scales, i),
                          LoadPerValue(offsets, i)),
                 floats, out + i);
    }
    for (PerGroup* each : {&zeros, &scales, &offsets}) each->numbers += i * each->step;
  }
  for (std::int64_t group_end = i + group - phase; i < count; group_end += group) {
    const std::int64_t end = std::min(group_end, count);
    const float zero = *zeros.numbers;
    const float scale = *scales.numbers;
    const float offset = *offsets.numbers;
    for (; i + lanes <= end; i += lanes) {
      hn::StoreU(
          Rescaled(in + i, hn::Set(floats, zero), hn::Set(floats, scale), hn::Set(floats, offset)),
          floats, out + i);
    }
    for (; i < end; ++i) out[i] = (in[i] - zero) * scale + offset;
    zeros.numbers += zeros.step;
    scales.numbers += scales.step;
    offsets.numbers += offsets.step;
  }
}

}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(SplitFieldsLanes);
HWY_EXPORT(SplitNibblesHighFirstLanes);
HWY_EXPORT(WidenBytesLanes);
HWY_EXPORT(WidenNibbleOfWordsLanes);
HWY_EXPORT(LookUpBytesLanes);
HWY_EXPORT(LookUpWordsLanes);
HWY_EXPORT(RescaleLanes);

void SplitFields(const std::byte* in, int bits, std::int64_t count, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(SplitFieldsLanes)(in, bits, count, out);
}

void SplitNibblesHighFirst(const std::byte* in, std::int64_t count, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(SplitNibblesHighFirstLanes)(in, count, out);
}

void WidenBytes(DType dtype, const std::uint8_t* in, std::int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(WidenBytesLanes)(dtype, in, count, out);
}

void WidenNibbleOfWords(const std::byte* in, int shift, std::int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(WidenNibbleOfWordsLanes)(in, shift, count, out);
}

void LookUp(std::span<const float> table, const std::uint8_t* indices, std::int64_t count,
            float* out) {
  HWY_DYNAMIC_DISPATCH(LookUpBytesLanes)(table, indices, count, out);
}

void LookUp(std::span<const float> table, const std::int32_t* indices, std::int64_t count,
            float* out) {
  HWY_DYNAMIC_DISPATCH(LookUpWordsLanes)(table, indices, count, out);
}

void Rescale(const float* in, const Rescaling& by, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(RescaleLanes)(in, by, out);
}

}  // namespace ckptest::detail
#endif
