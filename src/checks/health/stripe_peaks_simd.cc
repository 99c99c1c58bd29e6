#include "checks/health/stripe_peaks.h"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "checks/health/stripe_peaks_simd.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {

// Without their signs, floats are ordered as their bits are, with NaN above infinity.
std::int64_t FindStripePeaksKernel(const float* values, std::size_t count, float* peaks) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::CappedTag<std::int32_t, 16> d;
  const hn::Rebind<float, decltype(d)> floats;
  const std::size_t lanes = hn::Lanes(d);
  const auto one = hn::Set(d, 1);
  auto nonzeros = hn::Zero(d);
  for (std::size_t stripe = 0; stripe < count; stripe += kStripeValues) {
    auto peak = hn::Zero(d);
    for (std::size_t i = stripe; i < stripe + kStripeValues; i += 2 * lanes) {
      const auto a = hn::BitCast(d, hn::Abs(hn::LoadU(floats, values + i)));
      const auto b = hn::BitCast(d, hn::Abs(hn::LoadU(floats, values + i + lanes)));
      peak = hn::Max(peak, hn::Max(a, b));
      nonzeros = hn::Add(nonzeros, hn::Add(hn::Min(a, one), hn::Min(b, one)));
    }
    *peaks++ = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(d, peak)));
  }
  return static_cast<std::int64_t>(count) - hn::GetLane(hn::SumOfLanes(d, nonzeros));
}

bool FindHalfWordPeaksKernel(const std::int16_t* values, std::size_t count, std::uint16_t* peaks) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::CappedTag<std::int16_t, 32> d;
  const std::size_t lanes = hn::Lanes(d);
  const auto magnitude = hn::Set(d, 0x7FFF);
  auto least = magnitude;
  for (std::size_t stripe = 0; stripe < count; stripe += kStripeValues) {
    auto peak = hn::Zero(d);
    for (std::size_t i = stripe; i < stripe + kStripeValues; i += 2 * lanes) {
      const auto a = hn::And(hn::LoadU(d, values + i), magnitude);
      const auto b = hn::And(hn::LoadU(d, values + i + lanes), magnitude);
      peak = hn::Max(peak, hn::Max(a, b));
      least = hn::Min(least, hn::Min(a, b));
    }
    *peaks++ = hn::GetLane(hn::MaxOfLanes(d, peak));
  }
  return !hn::AllFalse(d, hn::Eq(least, hn::Zero(d)));
}

}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(FindStripePeaksKernel);
HWY_EXPORT(FindHalfWordPeaksKernel);

std::int64_t FindStripePeaks(std::span<const float> values, float* peaks) {
  return HWY_DYNAMIC_DISPATCH(FindStripePeaksKernel)(values.data(), values.size(), peaks);
}

bool FindHalfWordPeaks(std::span<const std::uint16_t> values, std::uint16_t* peaks) {
  return HWY_DYNAMIC_DISPATCH(FindHalfWordPeaksKernel)(
      reinterpret_cast<const std::int16_t*>(values.data()), values.size(), peaks);
}

}  // namespace ckptest::detail
#endif
