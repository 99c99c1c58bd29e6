#include "measure/value_kernels.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "measure/value_kernels_simd.cc"
#include <hwy/foreach_target.h>

#include "dtypes/float_loads-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {

// Lanes are summed in two levels, so that no f32 sum takes more than a few dozen terms.
constexpr std::size_t kStepsPerFlush = 32;

template <class Tag>
HWY_INLINE double Total(Tag d, hn::Vec<Tag> sums) {
  return hn::GetLane(hn::SumOfLanes(d, sums));
}

template <class Tag>
HWY_INLINE double Largest(Tag d, hn::Vec<Tag> values) {
  return hn::GetLane(hn::MaxOfLanes(d, values));
}

// As integers, the bits of non-negative floats have the same order; and on x86 an integer maximum
// has a quarter of the latency, and more ports to run on.
HWY_INLINE FloatVec MaxMagnitude(FloatVec so_far, FloatVec first, FloatVec second) {
  const hn::RebindToSigned<FloatTag> ints;
  const auto both = hn::Max(hn::BitCast(ints, hn::Abs(first)), hn::BitCast(ints, hn::Abs(second)));
  return hn::BitCast(FloatTag(), hn::Max(hn::BitCast(ints, so_far), both));
}

// The largest magnitude among stored values. Those of 16 bits are compared as they are stored,
// which takes half the instructions.
template <class Format, bool kIsPacked = Format::kBytes == 2 && HWY_TARGET != HWY_SCALAR>
struct StoredPeak {
  static HWY_INLINE FloatVec Add(FloatVec peak, const std::byte*, FloatVec first, FloatVec second) {
    return MaxMagnitude(peak, first, second);
  }
  static HWY_INLINE FloatVec Finish(FloatVec peak) { return peak; }
};

#if HWY_TARGET != HWY_SCALAR
template <class Format>
struct StoredPeak<Format, true> {
  static HWY_INLINE FloatVec Add(FloatVec peak, const std::byte* stored, FloatVec, FloatVec) {
    const hn::Repartition<std::int16_t, FloatTag> halves;
    const auto bits = hn::LoadU(halves, reinterpret_cast<const std::int16_t*>(stored));
    const auto magnitudes = hn::And(bits, hn::Set(halves, 0x7FFF));
    return hn::BitCast(FloatTag(), hn::Max(hn::BitCast(halves, peak), magnitudes));
  }
  static HWY_INLINE FloatVec Finish(FloatVec peak) {
    const hn::Repartition<std::uint8_t, FloatTag> bytes;
    alignas(64) std::uint8_t stored[4 * kMaxFloatLanes];
    hn::Store(hn::BitCast(bytes, peak), bytes, stored);
    FloatVec first, second;
    LoadTwo<Format>(reinterpret_cast<const std::byte*>(stored), first, second);
    return hn::Max(first, second);
  }
};
#endif

// The fused pass, over `steps` pairs of vectors.
template <class Actual, class Reference>
HWY_INLINE void AddPairSums(const std::byte* actual, const std::byte* reference, std::size_t steps,
                            LaneSums& sums) {
  const FloatTag d;
  const std::size_t step_values = 2 * hn::Lanes(d);
  const FloatVec zero = hn::Zero(d);
  FloatVec diff_total = zero, actual_total = zero, reference_total = zero;
  FloatVec max_abs = zero, reference_peak = zero;
  while (steps > 0) {
    FloatVec dd0 = zero, dd1 = zero, aa0 = zero, aa1 = zero, rr0 = zero, rr1 = zero;
    const std::size_t burst = std::min(steps, kStepsPerFlush);
#pragma GCC unroll 2
    for (std::size_t i = 0; i < burst; ++i) {
      FloatVec a0, a1, r0, r1;
      LoadTwo<Actual, Reference>(actual, a0, a1);
      LoadTwo<Reference, Actual>(reference, r0, r1);
      aa0 = hn::MulAdd(a0, a0, aa0);
      aa1 = hn::MulAdd(a1, a1, aa1);
      rr0 = hn::MulAdd(r0, r0, rr0);
      rr1 = hn::MulAdd(r1, r1, rr1);
      const FloatVec d0 = hn::Sub(a0, r0);
      const FloatVec d1 = hn::Sub(a1, r1);
      dd0 = hn::MulAdd(d0, d0, dd0);
      dd1 = hn::MulAdd(d1, d1, dd1);
      max_abs = MaxMagnitude(max_abs, d0, d1);
      reference_peak = StoredPeak<Reference>::Add(reference_peak, reference, r0, r1);
      actual += step_values * Actual::kBytes;
      reference += step_values * Reference::kBytes;
    }
    diff_total = hn::Add(diff_total, hn::Add(dd0, dd1));
    actual_total = hn::Add(actual_total, hn::Add(aa0, aa1));
    reference_total = hn::Add(reference_total, hn::Add(rr0, rr1));
    steps -= burst;
  }
  sums.diff_squares += Total(d, diff_total);
  sums.actual_squares += Total(d, actual_total);
  sums.reference_squares += Total(d, reference_total);
  sums.max_abs = std::max(sums.max_abs, Largest(d, max_abs));
  reference_peak = StoredPeak<Reference>::Finish(reference_peak);
  sums.reference_max_abs = std::max(sums.reference_max_abs, Largest(d, reference_peak));
}

template <class Actual, class Reference>
void SumPairAs(const std::byte* actual, const std::byte* reference, std::size_t count,
               LaneSums& sums) {
  const std::size_t step_values = 2 * hn::Lanes(FloatTag());
  const std::size_t tail = count % step_values;
  AddPairSums<Actual, Reference>(actual, reference, count / step_values, sums);
  if (tail == 0) return;
  // Zeros on both sides add nothing to any sum.
  alignas(64) std::byte tails[2][2 * kMaxFloatLanes * sizeof(float)] = {};
  std::memcpy(tails[0], actual + (count - tail) * Actual::kBytes, tail * Actual::kBytes);
  std::memcpy(tails[1], reference + (count - tail) * Reference::kBytes, tail * Reference::kBytes);
  AddPairSums<Actual, Reference>(tails[0], tails[1], 1, sums);
}

template <class Actual>
void SumPairWith(const std::byte* actual, LaneInput reference, std::size_t count, LaneSums& sums) {
  const auto [dtype, bytes] = reference;
  if (dtype == DType::kBF16) return SumPairAs<Actual, BF16Lanes>(actual, bytes, count, sums);
  if (dtype == DType::kF16) return SumPairAs<Actual, F16Lanes>(actual, bytes, count, sums);
  SumPairAs<Actual, F32Lanes>(actual, bytes, count, sums);
}

void SumF32Pair(LaneInput actual, LaneInput reference, std::size_t count, LaneSums* sums) {
  const auto [dtype, bytes] = actual;
  if (dtype == DType::kBF16) return SumPairWith<BF16Lanes>(bytes, reference, count, *sums);
  if (dtype == DType::kF16) return SumPairWith<F16Lanes>(bytes, reference, count, *sums);
  SumPairWith<F32Lanes>(bytes, reference, count, *sums);
}

template <class Tag>
HWY_INLINE std::size_t AddF64Sums(Tag d, const double* actual, const double* reference,
                                  std::size_t count, LaneSums& sums) {
  auto dd = hn::Zero(d), aa = dd, rr = dd, ar = dd, d_max = dd, a_max = dd, r_max = dd;
  std::size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const auto a = hn::LoadU(d, actual + i);
    const auto r = hn::LoadU(d, reference + i);
    const auto diff = hn::Sub(a, r);
    dd = hn::MulAdd(diff, diff, dd);
    aa = hn::MulAdd(a, a, aa);
    rr = hn::MulAdd(r, r, rr);
    ar = hn::MulAdd(a, r, ar);
    d_max = hn::Max(d_max, hn::Abs(diff));
    a_max = hn::Max(a_max, hn::Abs(a));
    r_max = hn::Max(r_max, hn::Abs(r));
  }
  sums.diff_squares += Total(d, dd);
  sums.actual_squares += Total(d, aa);
  sums.reference_squares += Total(d, rr);
  sums.dot += Total(d, ar);
  sums.max_abs = std::max(sums.max_abs, Largest(d, d_max));
  sums.actual_max_abs = std::max(sums.actual_max_abs, Largest(d, a_max));
  sums.reference_max_abs = std::max(sums.reference_max_abs, Largest(d, r_max));
  return i;
}

void SumF64Pair(const double* actual, const double* reference, std::size_t count, LaneSums* sums) {
  const std::size_t done = AddF64Sums(hn::ScalableTag<double>(), actual, reference, count, *sums);
  AddF64Sums(hn::CappedTag<double, 1>(), actual + done, reference + done, count - done, *sums);
}

// load.Two(i, first, second) gives the two vectors from value i on.
template <class Tag, class Load>
HWY_INLINE std::size_t AddStats(Tag d, const Load& load, std::size_t count, LaneStats& stats) {
  using Value = hn::TFromD<Tag>;
  const hn::RebindToSigned<Tag> ints;
  const std::size_t lanes = hn::Lanes(d);
  const auto zero = hn::Zero(d);
  auto min = hn::Set(d, static_cast<Value>(stats.min));
  auto max = hn::Set(d, static_cast<Value>(stats.max));
  auto squares = zero;
  auto zeros = hn::Zero(ints);
  std::size_t i = 0;
  // Two vectors a step, since each step waits for the sums of the one before.
  while (i + 2 * lanes <= count) {
    auto burst0 = zero, burst1 = zero;
    const std::size_t end = std::min(count - 2 * lanes + 1, i + 2 * lanes * kStepsPerFlush);
    for (; i < end; i += 2 * lanes) {
      auto v0 = zero, v1 = zero;
      load.Two(i, v0, v1);
      min = hn::Min(min, hn::Min(v0, v1));
      max = hn::Max(max, hn::Max(v0, v1));
      burst0 = hn::MulAdd(v0, v0, burst0);
      burst1 = hn::MulAdd(v1, v1, burst1);
      zeros = hn::Sub(zeros, hn::BitCast(ints, hn::VecFromMask(d, hn::Eq(v0, zero))));
      zeros = hn::Sub(zeros, hn::BitCast(ints, hn::VecFromMask(d, hn::Eq(v1, zero))));
    }
    squares = hn::Add(squares, hn::Add(burst0, burst1));
  }
  stats.min = -Largest(d, hn::Neg(min));
  stats.max = Largest(d, max);
  stats.squares += Total(d, squares);
  stats.zeros += hn::GetLane(hn::SumOfLanes(ints, zeros));
  return i;
}

template <class Format>
struct StoredFloats {
  const std::byte* bytes;

  HWY_INLINE void Two(std::size_t i, FloatVec& first, FloatVec& second) const {
    LoadTwo<Format>(bytes + i * Format::kBytes, first, second);
  }
  HWY_INLINE double One(std::size_t i) const {
    alignas(64) std::byte padded[kMaxFloatLanes * sizeof(float)] = {};
    std::memcpy(padded, bytes + i * Format::kBytes, Format::kBytes);
    return hn::GetLane(Format::Load(padded));
  }
};

struct StoredDoubles {
  using Tag = hn::ScalableTag<double>;
  const double* values;

  HWY_INLINE void Two(std::size_t i, hn::Vec<Tag>& first, hn::Vec<Tag>& second) const {
    first = hn::LoadU(Tag(), values + i);
    second = hn::LoadU(Tag(), values + i + hn::Lanes(Tag()));
  }
  HWY_INLINE double One(std::size_t i) const { return values[i]; }
};

template <class Tag, class Load>
void StatsOfRun(Tag d, const Load load, std::size_t count, LaneStats& stats) {
  stats.min = stats.max = load.One(0);
  for (std::size_t i = AddStats(d, load, count, stats); i < count; ++i) {
    const double value = load.One(i);
    stats.min = std::min(stats.min, value);
    stats.max = std::max(stats.max, value);
    stats.squares += value * value;
    stats.zeros += value == 0 ? 1 : 0;
  }
}

void F32Stats(LaneInput in, std::size_t count, LaneStats* stats) {
  if (in.dtype == DType::kBF16)
    return StatsOfRun(FloatTag(), StoredFloats<BF16Lanes>{in.bytes}, count, *stats);
  if (in.dtype == DType::kF16)
    return StatsOfRun(FloatTag(), StoredFloats<F16Lanes>{in.bytes}, count, *stats);
  StatsOfRun(FloatTag(), StoredFloats<F32Lanes>{in.bytes}, count, *stats);
}
void F64Stats(const double* values, std::size_t count, LaneStats* stats) {
  StatsOfRun(StoredDoubles::Tag(), StoredDoubles{values}, count, *stats);
}

// Adding the lowest bit of the mask to a saturated field carries into the bit above it.
bool AnySaturated(const std::byte* bytes, std::size_t size, std::uint64_t mask) {
  const hn::ScalableTag<std::uint64_t> d;
  const std::size_t step = hn::Lanes(d) * 8;
  const std::uint64_t lowest = mask & ~(mask << 1);
  auto seen = hn::Zero(d);
  std::size_t at = 0;
#pragma GCC unroll 4
  for (; at < size - size % step; at += step) {
    const auto words = hn::LoadU(d, reinterpret_cast<const std::uint64_t*>(bytes + at));
    seen = hn::Or(seen, hn::Add(hn::And(words, hn::Set(d, mask)), hn::Set(d, lowest)));
  }
  for (; at < size; at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes + at, std::min<std::size_t>(8, size - at));
    seen = hn::Or(seen, hn::Set(d, (word & mask) + lowest));
  }
  return !hn::AllTrue(d, hn::Eq(hn::And(seen, hn::Set(d, mask + lowest)), hn::Zero(d)));
}

// Adding and subtracting a power of two makes the CPU round away the bits below its last place.
template <class Tag>
HWY_INLINE bool LanesRoundTo(Tag d, const float* wide, const float* narrow, std::size_t count,
                             float spare_bits, float min_normal) {
  const auto exponent_mask = hn::BitCast(d, hn::Set(hn::RebindToUnsigned<Tag>(), 0x7F800000U));
  auto all_equal = hn::FirstN(d, hn::Lanes(d));
  for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto value = hn::LoadU(d, wide + i);
    const auto binade = hn::Max(hn::And(value, exponent_mask), hn::Set(d, min_normal));
    const auto magic = hn::CopySign(hn::Mul(binade, hn::Set(d, spare_bits)), value);
    const auto rounded = hn::Sub(hn::Add(value, magic), magic);
    all_equal = hn::And(all_equal, hn::Eq(rounded, hn::LoadU(d, narrow + i)));
  }
  return hn::AllTrue(d, all_equal);
}

bool AllRoundTo(const float* wide, const float* narrow, std::size_t count, float spare_bits,
                float min_normal) {
  const std::size_t tail = count % hn::Lanes(FloatTag());
  const std::size_t whole = count - tail;
  return LanesRoundTo(FloatTag(), wide, narrow, whole, spare_bits, min_normal) &&
         LanesRoundTo(hn::CappedTag<float, 1>(), wide + whole, narrow + whole, tail, spare_bits,
                      min_normal);
}

}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(SumF32Pair);
HWY_EXPORT(SumF64Pair);
HWY_EXPORT(F32Stats);
HWY_EXPORT(F64Stats);
HWY_EXPORT(AnySaturated);
HWY_EXPORT(AllRoundTo);

LaneSums SumInF32Lanes(LaneInput actual, LaneInput reference, std::int64_t count) {
  LaneSums sums;
  HWY_DYNAMIC_DISPATCH(SumF32Pair)(actual, reference, count, &sums);
  return sums;
}

LaneSums SumInF64Lanes(const double* actual, const double* reference, std::int64_t count) {
  LaneSums sums;
  HWY_DYNAMIC_DISPATCH(SumF64Pair)(actual, reference, count, &sums);
  return sums;
}

LaneStats StatsInLanes(std::span<const float> values) {
  return StatsInLanes({DType::kF32, std::as_bytes(values).data()}, std::ssize(values));
}

LaneStats StatsInLanes(LaneInput values, std::int64_t count) {
  LaneStats stats;
  HWY_DYNAMIC_DISPATCH(F32Stats)(values, count, &stats);
  return stats;
}

LaneStats StatsInLanes(std::span<const double> values) {
  LaneStats stats;
  HWY_DYNAMIC_DISPATCH(F64Stats)(values.data(), values.size(), &stats);
  return stats;
}

bool AnyFieldSaturated(std::span<const std::byte> bytes, std::uint64_t mask) {
  return HWY_DYNAMIC_DISPATCH(AnySaturated)(bytes.data(), bytes.size(), mask);
}

bool RoundsTo(std::span<const float> wide, const float* narrow, int mantissa_bits,
              float min_normal) {
  const auto spare_bits = static_cast<float>(1 << (23 - mantissa_bits));
  return HWY_DYNAMIC_DISPATCH(AllRoundTo)(wide.data(), narrow, wide.size(), spare_bits, min_normal);
}

}  // namespace ckptest::detail
#endif
