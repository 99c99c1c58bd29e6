#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "checks/fidelity/rounding/misses.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "checks/fidelity/rounding/misses_simd.cc"
#include <hwy/foreach_target.h>

#include "dtypes/float_loads-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kNeighbours = 32;  // On each side.
constexpr float kUnderflows = 0x1p-12F;   // Q6_K's scale is 2^-12 of the largest value.

HWY_INLINE FloatVec Splat(float value) { return hn::Set(FloatTag(), value); }
HWY_INLINE FloatVec Load(const float* in) { return hn::LoadU(FloatTag(), in); }
HWY_INLINE std::int64_t Width() { return static_cast<std::int64_t>(hn::Lanes(FloatTag())); }
HWY_INLINE FloatVec Distance(FloatVec a, FloatVec b) { return hn::Abs(hn::Sub(a, b)); }

// From a value between the lowest level and the highest, to the nearest one.
template <Levels::Kind kKind>
HWY_INLINE FloatVec DistanceToNearest(const Levels& levels, FloatVec value) {
  if constexpr (kKind == Levels::Kind::kFloats) {
    // Adding 1.5 * 2^23 steps rounds to a whole number of them.
    const FloatVec power = hn::And(value, Splat(std::numeric_limits<float>::infinity()));
    const FloatVec step = hn::Mul(power, Splat(1 / static_cast<float>(1 << levels.mantissa_bits)));
    const FloatVec large = hn::Mul(hn::Max(step, Splat(levels.step)), Splat(0x1.8p23F));
    return Distance(value, hn::Sub(hn::Add(value, large), large));
  } else {
    FloatVec least = Splat(std::numeric_limits<float>::infinity());
    for (const float level : levels.table) least = hn::Min(least, Distance(value, Splat(level)));
    return least;
  }
}

// How far the value lies past the midpoint of the chosen level and a nearer one.
template <Levels::Kind kKind>
HWY_INLINE FloatVec Overshoot(const Levels& levels, FloatVec value, FloatVec chosen) {
  const FloatVec error = Distance(value, chosen);
  if constexpr (kKind == Levels::Kind::kIntegers) {
    return hn::Sub(error, Splat(0.5F));
  } else {
    return hn::Mul(hn::Sub(error, DistanceToNearest<kKind>(levels, value)), Splat(0.5F));
  }
}

// Whether a value of [begin, end) is larger than the one `at` on one side, and smaller on the
// other.
HWY_INLINE bool IsOutOfOrder(const Margin& margin, const GridRun& run, std::int64_t at,
                             std::int64_t begin, std::int64_t end) {
  const FloatVec stored = Splat(run.stored[at]);
  const float doubt = margin.of_order * std::abs(run.source[at]);
  const FloatVec least = Splat(run.source[at] - doubt);
  const FloatVec most = Splat(run.source[at] + doubt);
  auto crossed = hn::FirstN(FloatTag(), 0);
  for (std::int64_t i = begin; i < end; i += Width()) {
    const FloatVec their_stored = Load(run.stored + i);
    const FloatVec their_source = Load(run.source + i);
    const auto crosses = hn::Or(hn::And(hn::Lt(stored, their_stored), hn::Gt(least, their_source)),
                                hn::And(hn::Gt(stored, their_stored), hn::Lt(most, their_source)));
    crossed = hn::Or(crossed, hn::And(crosses, hn::FirstN(FloatTag(), end - i)));
  }
  return !hn::AllFalse(FloatTag(), crossed);
}

// Bit i of `lanes` stands for the value `at` + i. The group is [begin, end).
HWY_NOINLINE void CountMisses(const Margin& margin, const GridRun& run, unsigned lanes,
                              std::int64_t at, std::int64_t begin, std::int64_t end,
                              Misses& misses) {
  for (; lanes != 0; lanes &= lanes - 1) {
    const std::int64_t miss = at + std::countr_zero(lanes);
    if (miss >= end) return;
    if (misses.misrounded++ == 0) misses.first = miss;
    misses.out_of_order += IsOutOfOrder(margin, run, miss, std::max(begin, miss - kNeighbours),
                                        std::min(end, miss + kNeighbours));
  }
}

HWY_NOINLINE std::int64_t CountFlattened(const GridRun& run, std::int64_t begin, std::int64_t end) {
  std::int64_t count = 0;
  for (std::int64_t i = begin; i < end; ++i) {
    count += !(std::abs(run.stored[i] - run.source[i]) <= kUnderflows);
  }
  return count;
}

// Adds the misses of one group, which is [begin, end).
template <Levels::Kind kKind>
HWY_INLINE void ExamineGroup(const Levels& levels, const Margin& margin, const GridRun& run,
                             std::int64_t group, std::int64_t begin, std::int64_t end,
                             Misses& misses) {
  const auto of_group = [group](PerGroup each) { return each.numbers[group * each.step]; };
  const float scale = of_group(run.by.scales);
  if (HWY_UNLIKELY(std::abs(scale) < std::numeric_limits<float>::min())) {
    misses.flattened += CountFlattened(run, begin, end);
    return;
  }
  // From here on, values are in the units of the levels.
  const float inverse = 1 / scale;
  const FloatVec factor = Splat(inverse);
  const FloatVec shift = Splat(of_group(run.by.zeros) - of_group(run.by.offsets) * inverse);
  const FloatVec of_value = Splat(margin.of_value + margin.scale_error * std::abs(inverse));
  const FloatVec of_step = Splat(margin.of_step * levels.step);
  // So that a scale that is far too small does not widen its own margin.
  const FloatVec largest = Splat(std::max(-levels.lowest, levels.highest));
  for (std::int64_t i = begin; i < end; i += Width()) {
    const FloatVec source = Load(run.source + i);
    const FloatVec scaled = hn::Mul(source, factor);
    const FloatVec value =
        hn::Clamp(hn::Add(scaled, shift), Splat(levels.lowest), Splat(levels.highest));
    const FloatVec chosen = hn::Add(hn::Mul(Load(run.stored + i), factor), shift);
    const FloatVec allowed = hn::Add(hn::Mul(hn::Min(hn::Abs(scaled), largest), of_value), of_step);
    // Clamp may drop a NaN.
    const auto is_nearest =
        hn::And(hn::Le(Overshoot<kKind>(levels, value, chosen), allowed), hn::Eq(source, source));
    if (HWY_LIKELY(hn::AllTrue(FloatTag(), is_nearest))) continue;
    std::array<std::uint8_t, 8> bits = {};
    hn::StoreMaskBits(FloatTag(), hn::Not(is_nearest), bits.data());
    CountMisses(margin, run, bits[0] | bits[1] << 8, i, begin, end, misses);
  }
}

template <Levels::Kind kKind>
Misses ExamineEachGroup(const Levels& levels, const Margin& margin, const GridRun& run) {
  Misses misses;
  for (std::int64_t group = 0, begin = 0, end = 0; begin < run.count; ++group, begin = end) {
    end = std::min(run.count, (group + 1) * run.by.group - run.by.phase);
    ExamineGroup<kKind>(levels, margin, run, group, begin, end, misses);
  }
  return misses;
}

HWY_NOINLINE void ExamineSuspect(const Levels& levels, const Margin& margin, const GridRun& run,
                                 std::int64_t begin, Misses& misses) {
  ExamineGroup<Levels::Kind::kIntegers>(levels, margin, run, begin / run.by.group, begin,
                                        begin + run.by.group, misses);
}

// The same for integers in whole, small groups, as most of ggml's types have. A quick test clears
// each group whose values are within half a step of the source, clamped to the group's range.
template <int kGroup>
Misses ExamineSuspectGroups(const Levels& levels, const Margin& margin, const GridRun& run) {
  const std::int64_t groups = run.count / kGroup;
  std::array<float, kMaxRunValues / kGroup> lows, highs, reaches;
  for (std::int64_t group = 0; group < groups; group += Width()) {
    const auto of_groups = [group](PerGroup each) HWY_ATTR {
      return each.step == 0 ? Splat(*each.numbers) : Load(each.numbers + group);
    };
    const FloatVec scale = of_groups(run.by.scales);
    const auto value_of = [&](float level) HWY_ATTR {
      return hn::Add(hn::Mul(hn::Sub(Splat(level), of_groups(run.by.zeros)), scale),
                     of_groups(run.by.offsets));
    };
    const FloatVec first = value_of(levels.lowest);
    const FloatVec last = value_of(levels.highest);
    const FloatVec reach = hn::Mul(hn::Abs(scale), Splat(0.5F + margin.of_step / 2));
    hn::StoreU(hn::Min(first, last), FloatTag(), &lows[group]);
    hn::StoreU(hn::Max(first, last), FloatTag(), &highs[group]);
    hn::StoreU(reach, FloatTag(), &reaches[group]);
  }
  Misses misses;
  const float* stored = run.stored;
  const float* source = run.source;
  for (std::int64_t group = 0; group < groups; ++group, stored += kGroup, source += kGroup) {
    auto is_near = hn::FirstN(FloatTag(), Width());
    HWY_UNROLL(4)
    for (int i = 0; i < kGroup; i += Width()) {
      const FloatVec value = Load(source + i);
      const FloatVec clamped = hn::Clamp(value, Splat(lows[group]), Splat(highs[group]));
      // Strictly less, so that a scale of zero is suspect.
      const auto is_within = hn::Lt(Distance(clamped, Load(stored + i)), Splat(reaches[group]));
      is_near = hn::And(is_near, hn::And(is_within, hn::Eq(value, value)));
    }
    if (HWY_UNLIKELY(!hn::AllTrue(FloatTag(), is_near))) {
      ExamineSuspect(levels, margin, run, group * kGroup, misses);
    }
  }
  return misses;
}

Misses FindMissesOfRun(const Levels& levels, const Margin& margin, const GridRun& run) {
  using enum Levels::Kind;
  if (levels.kind == kFloats) return ExamineEachGroup<kFloats>(levels, margin, run);
  if (levels.kind == kTable) return ExamineEachGroup<kTable>(levels, margin, run);
  if (run.by.phase == 0 && run.count % run.by.group == 0) {
    if (run.by.group == 16) return ExamineSuspectGroups<16>(levels, margin, run);
    if (run.by.group == 32) return ExamineSuspectGroups<32>(levels, margin, run);
  }
  return ExamineEachGroup<kIntegers>(levels, margin, run);
}

}  // namespace
}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(FindMissesOfRun);

Misses FindMisses(const Levels& levels, const Margin& margin, const GridRun& run) {
  return HWY_DYNAMIC_DISPATCH(FindMissesOfRun)(levels, margin, run);
}

}  // namespace ckptest::detail
#endif
