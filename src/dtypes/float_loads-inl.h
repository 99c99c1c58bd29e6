// Loads of stored floats into f32 lanes, for *_simd.cc files. Highway includes this once for each
// instruction set, hence the toggling guard.
#if defined(CKPTEST_DTYPES_FLOAT_LOADS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CKPTEST_DTYPES_FLOAT_LOADS_INL_H_
#undef CKPTEST_DTYPES_FLOAT_LOADS_INL_H_
#else
#define CKPTEST_DTYPES_FLOAT_LOADS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Sixteen lanes are enough anywhere, and a bound lets a kernel pad its tail on the stack.
inline constexpr std::size_t kMaxFloatLanes = 16;
using FloatTag = hn::CappedTag<float, kMaxFloatLanes>;
using FloatVec = hn::Vec<FloatTag>;
using BitsTag = hn::RebindToUnsigned<FloatTag>;

HWY_INLINE hn::Vec<BitsTag> LoadHalfWords(const std::byte* in) {
  const hn::Rebind<std::uint16_t, FloatTag> half_words;
  return hn::PromoteTo(BitsTag(),
                       hn::LoadU(half_words, reinterpret_cast<const std::uint16_t*>(in)));
}

// Each format has Load, which gives one vector in order.

struct F32Lanes {
  static constexpr std::size_t kBytes = 4;

  static HWY_INLINE FloatVec Load(const std::byte* in) {
    return hn::LoadU(FloatTag(), reinterpret_cast<const float*>(in));
  }
};

struct BF16Lanes {
  static constexpr std::size_t kBytes = 2;

  static HWY_INLINE FloatVec Load(const std::byte* in) {
    return hn::BitCast(FloatTag(), hn::ShiftLeft<16>(LoadHalfWords(in)));
  }
};

struct F16Lanes {
  static constexpr std::size_t kBytes = 2;

  static HWY_INLINE FloatVec Load(const std::byte* in) {
    const FloatTag floats;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    const hn::Rebind<hwy::float16_t, FloatTag> halves;
    return hn::PromoteTo(floats, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(in)));
#else
    // Where Highway 1.0 emulates the conversion, it turns infinity into 65536.
    const BitsTag bits;
    const hn::RebindToSigned<FloatTag> ints;
    const auto half = LoadHalfWords(in);
    const auto code = hn::BitCast(ints, hn::And(half, hn::Set(bits, 0x7FFF)));
    const auto rebias = hn::IfThenElse(hn::Gt(code, hn::Set(ints, 0x7BFF)),
                                       hn::Set(ints, 224 << 23), hn::Set(ints, 112 << 23));
    const auto normal = hn::BitCast(floats, hn::Add(hn::ShiftLeft<13>(code), rebias));
    const auto subnormal = hn::Mul(hn::ConvertTo(floats, code), hn::Set(floats, 0x1p-24F));
    const auto is_subnormal = hn::RebindMask(floats, hn::Lt(code, hn::Set(ints, 0x400)));
    const auto sign = hn::ShiftLeft<16>(hn::And(half, hn::Set(bits, 0x8000)));
    return hn::Or(hn::IfThenElse(is_subnormal, subnormal, normal), hn::BitCast(floats, sign));
#endif
  }
};

// Two vectors' worth, in the fastest order that a load of `Beside` gives too.
template <class Format, class Beside = Format>
HWY_INLINE void LoadTwo(const std::byte* in, FloatVec& first, FloatVec& second) {
  if constexpr (std::is_same_v<Format, BF16Lanes> && std::is_same_v<Beside, BF16Lanes>) {
    const auto pairs = hn::LoadU(BitsTag(), reinterpret_cast<const std::uint32_t*>(in));
    first = hn::BitCast(FloatTag(), hn::ShiftLeft<16>(pairs));
    second = hn::BitCast(FloatTag(), hn::And(pairs, hn::Set(BitsTag(), 0xFFFF0000U)));
  } else {
    first = Format::Load(in);
    second = Format::Load(in + hn::Lanes(FloatTag()) * Format::kBytes);
  }
}

}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
