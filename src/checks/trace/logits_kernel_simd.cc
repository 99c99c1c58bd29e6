#include <algorithm>
#include <cmath>
#include <cstddef>

#include "checks/trace/logits_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "checks/trace/logits_kernel_simd.cc"
// foreach_target.h comes first.
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "dtypes/float_loads-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {
namespace {

HWY_INLINE FloatVec All(float value) { return hn::Set(FloatTag(), value); }

// Calls step(actual, reference) for each vector. The last is filled up with masks.
template <class Step>
HWY_INLINE void ForEachLogits(const float* actual, const float* reference, std::size_t count,
                              Step& step) {
  const FloatTag d;
  std::size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d))
    step.Add(hn::LoadU(d, actual + i), hn::LoadU(d, reference + i));
  if (i == count) return;
  alignas(64) float tails[2][kMaxFloatLanes];
  for (float* tail : tails) std::fill_n(tail, kMaxFloatLanes, -HUGE_VALF);
  std::copy(actual + i, actual + count, tails[0]);
  std::copy(reference + i, reference + count, tails[1]);
  step.Add(hn::Load(d, tails[0]), hn::Load(d, tails[1]));
}

// (exp(x) - 1 - x) / x^2, to a float's precision for |x| below 0.35.
HWY_INLINE FloatVec ExpRest(FloatVec x) {
  FloatVec sum = hn::MulAdd(x, All(1.0F / 5040), All(1.0F / 720));
  sum = hn::MulAdd(x, sum, All(1.0F / 120));
  sum = hn::MulAdd(x, sum, All(1.0F / 24));
  sum = hn::MulAdd(x, sum, All(1.0F / 6));
  return hn::MulAdd(x, sum, All(0.5F));
}

// For x <= 0, which spares the care for overflow that Highway's Exp takes. Below e^-40 a share is
// nothing beside the peak's, and stopping there keeps subnormal numbers, which are slow, away.
HWY_INLINE FloatVec ExpBelowZero(FloatVec x) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves a whole number in the lowest bits.
  x = hn::Max(x, All(-40));
  const FloatVec rounded = hn::MulAdd(x, All(1.44269504F), All(kRounder));
  const FloatVec r = hn::NegMulAdd(hn::Sub(rounded, All(kRounder)), All(0.69314718F), x);
  const FloatVec near_one = hn::MulAdd(hn::MulAdd(ExpRest(r), r, All(1)), r, All(1));
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(BitsTag(), rounded));
  return hn::BitCast(FloatTag(), hn::Add(hn::BitCast(BitsTag(), near_one), exponent));
}

struct PeakStep {
  FloatVec actual, reference, sum;

  HWY_INLINE void Add(FloatVec a, FloatVec r) {
    actual = hn::Max(actual, a);
    reference = hn::Max(reference, r);
    sum = hn::Add(sum, hn::Add(a, r));  // A maximum may drop a NaN, and a sum does not.
  }
};

struct SumStep {
  FloatVec actual_peak, reference_peak, w, u, wd, rest, least_d;

  HWY_INLINE void Add(FloatVec a, FloatVec r) {
    const FloatVec x = hn::Sub(r, reference_peak);
    const FloatVec y = hn::Sub(a, actual_peak);
    const FloatVec weight = ExpBelowZero(x);
    const FloatVec share = ExpBelowZero(y);
    // Below this a probability is 0 even in double, as a mask's is.
    const FloatVec gap = hn::Sub(y, x);
    const FloatVec counted = hn::IfThenElseZero(hn::Gt(x, All(-745)), gap);
    const FloatVec weighted = hn::Mul(weight, counted);
    const auto is_near = hn::Lt(hn::Abs(gap), All(0.35F));
    w = hn::Add(w, weight);
    u = hn::Add(u, share);
    wd = hn::Add(wd, weighted);
    rest = hn::MulAdd(hn::IfThenElse(is_near, hn::Mul(counted, ExpRest(counted)), All(1)),
                      hn::IfThenElse(is_near, weighted, hn::Sub(hn::Sub(share, weight), weighted)),
                      rest);
    least_d = hn::Min(least_d, counted);
  }
};

HWY_INLINE float SumOf(FloatVec values) { return hn::GetLane(hn::SumOfLanes(FloatTag(), values)); }
HWY_INLINE float MaxOf(FloatVec values) { return hn::GetLane(hn::MaxOfLanes(FloatTag(), values)); }

void LogitPeaksKernel(const float* actual, const float* reference, std::size_t count,
                      LogitPeaks* peaks) {
  PeakStep step = {All(-HUGE_VALF), All(-HUGE_VALF), All(0)};
  ForEachLogits(actual, reference, count, step);
  *peaks = {MaxOf(step.actual), MaxOf(step.reference), SumOf(step.sum) < HUGE_VALF};
}

void LogitSumsKernel(const float* actual, const float* reference, std::size_t count,
                     const LogitPeaks& peaks, LogitSums* sums) {
  SumStep step = {All(peaks.actual), All(peaks.reference), All(0), All(0), All(0), All(0), All(0)};
  ForEachLogits(actual, reference, count, step);
  *sums = {SumOf(step.w), SumOf(step.u), SumOf(step.wd), SumOf(step.rest),
           -MaxOf(hn::Neg(step.least_d))};
}

}  // namespace
}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(LogitPeaksKernel);
HWY_EXPORT(LogitSumsKernel);

LogitPeaks FindLogitPeaks(std::span<const float> actual, const float* reference) {
  LogitPeaks peaks = {};
  HWY_DYNAMIC_DISPATCH(LogitPeaksKernel)(actual.data(), reference, actual.size(), &peaks);
  return peaks;
}

LogitSums SumLogits(std::span<const float> actual, const float* reference,
                    const LogitPeaks& peaks) {
  LogitSums sums = {};
  HWY_DYNAMIC_DISPATCH(LogitSumsKernel)(actual.data(), reference, actual.size(), peaks, &sums);
  return sums;
}

}  // namespace ckptest::detail
#endif
