#include "checks/health/bursts.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "dtypes/dtype_table.h"

namespace ckptest::detail {
namespace {

// A value is absurd if it is large both beside its tensor and by itself. True outliers reach a few
// hundred typical peaks, and more in vectors and in tensors that are mostly dead, but those are
// small by themselves. A block's scale tells the size of its values only roughly.
constexpr double kAbsurdRatioInMatrix = 256;
constexpr double kAbsurdRatioInBlocks = 1024;
constexpr double kAbsurdRatioInVector = 4096;
constexpr double kAbsurdMagnitude = 64;

// Sums of squared gradients or activations differ by many orders of magnitude within one tensor.
constexpr double kAbsurdMagnitudeInState = 1e18;

// True outliers come alone, so fewer values than this must be kLoneFactor times more absurd.
constexpr std::int64_t kSmallestBurst = 4;
constexpr double kLoneFactor = 128;

constexpr std::int64_t kBurstReach = 256;  // How far to look on each side of a stripe.
constexpr std::size_t kHighestStripes = 8;

// The top bits of a float are its exponent and the first bit of its fraction.
constexpr int kHalfOctaveShift = 22;

double LargestFinite(std::span<const double> values) {
  double largest = 0;
  for (const double value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

std::optional<Burst> BurstAround(const Tensor& tensor, const Stripe& stripe, double typical,
                                 double ratio, double magnitude) {
  const std::int64_t begin = std::max<std::int64_t>(stripe.first - kBurstReach, 0);
  const std::int64_t end = std::min(stripe.first + stripe.count + kBurstReach, tensor.size());
  std::vector<double> values(end - begin);
  tensor.Read(begin, values);

  // Turns a block's scale into the size of its values; for a plain tensor it is 1.
  const double gain =
      LargestFinite(std::span(values).subspan(stripe.first - begin, stripe.count)) / stripe.peak;
  if (gain == 0) return std::nullopt;
  Burst burst = {.typical_peak = typical * gain};
  const double limit = std::max(ratio * burst.typical_peak, magnitude);
  for (std::int64_t position = begin; position < end; ++position) {
    const double value = values[position - begin];
    if (!std::isfinite(value) || std::abs(value) < limit) continue;
    if (burst.count++ == 0) burst.first = position;
    burst.last = position;
    if (std::abs(value) > std::abs(burst.extreme)) burst.extreme = value;
  }
  const bool absurd =
      burst.count >= kSmallestBurst || std::abs(burst.extreme) >= kLoneFactor * limit;
  return absurd ? std::optional(burst) : std::nullopt;
}

}  // namespace

void PeakTally::Add(const Stripe& stripe) {
  const auto peak =
      static_cast<float>(std::min<double>(stripe.peak, std::numeric_limits<float>::max()));
  ++half_octaves_[std::bit_cast<std::uint32_t>(peak) >> kHalfOctaveShift];
  if (highest_.size() < kHighestStripes || stripe.peak > highest_.back().peak) Rank(stripe);
}

void PeakTally::Rank(const Stripe& stripe) {
  const auto lower = [&](const Stripe& other) { return other.peak < stripe.peak; };
  highest_.insert(std::ranges::find_if(highest_, lower), stripe);
  if (highest_.size() > kHighestStripes) highest_.pop_back();
}

void PeakTally::Merge(const PeakTally& later) {
  for (std::size_t i = 0; i < half_octaves_.size(); ++i) half_octaves_[i] += later.half_octaves_[i];
  for (const Stripe& stripe : later.highest_) Rank(stripe);
}

double PeakTally::typical() const {
  std::int64_t below = std::reduce(half_octaves_.begin(), half_octaves_.end()) / 2;
  for (std::uint32_t bin = 0; bin < half_octaves_.size(); ++bin) {
    below -= half_octaves_[bin];
    if (below >= 0) continue;
    const auto middle = std::bit_cast<float>((2 * bin + 1) << (kHalfOctaveShift - 1));
    // Doubles beyond the range of floats share the last bin, and are not told apart.
    return middle > 0x1.8p127F ? std::numeric_limits<double>::infinity() : middle;
  }
  return 0;
}

std::optional<Burst> FindBurst(const Tensor& tensor, const TensorProfile& profile,
                               const PeakTally& peaks) {
  const bool scales = Info(tensor.dtype()).kind == DTypeKind::kQuantised;
  const double in_matrix = scales ? kAbsurdRatioInBlocks : kAbsurdRatioInMatrix;
  const double ratio = profile.is_matrix ? in_matrix : kAbsurdRatioInVector;
  const double magnitude =
      profile.role == TensorRole::kState ? kAbsurdMagnitudeInState : kAbsurdMagnitude;
  if (!scales && peaks.largest() < magnitude) return std::nullopt;
  const double typical = peaks.typical();
  for (const Stripe& stripe : peaks.highest()) {
    if (stripe.peak < ratio * typical || (!scales && stripe.peak < magnitude)) break;
    if (std::optional<Burst> burst = BurstAround(tensor, stripe, typical, ratio, magnitude)) {
      return burst;
    }
  }
  return std::nullopt;
}

}  // namespace ckptest::detail
