// Scales of 16 bits or fewer have so few patterns that counting each gives every figure exactly.
// f32 scales are counted by their top halves first, and then looked at more closely.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "checks/scales/scale_tally.h"
#include "ckptest/scales.h"
#include "io/float_environment.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

using ScaleCounts = std::vector<std::int64_t>;

constexpr std::size_t kHalfPatterns = 1 << 16;
constexpr std::size_t kHistogramBins = 20;

// The scales that have these ranks, in ascending order of the finite ones.
using RankedScales = std::function<std::pair<double, double>(std::int64_t, std::int64_t)>;

struct ScaleRange {
  float least = std::numeric_limits<float>::infinity();
  float greatest = 0;

  void AddIfPositive(float scale) {
    if (!(scale > 0 && std::isfinite(scale))) return;
    least = std::min(least, scale);
    greatest = std::max(greatest, scale);
  }
};

Log10Histogram EmptyHistogram(const ScaleRange& range) {
  if (range.greatest == 0) return {0, 0, ScaleCounts(kHistogramBins)};
  const double low = std::floor(std::log10(static_cast<double>(range.least)));
  const double high = std::ceil(std::log10(static_cast<double>(range.greatest)));
  return {low, std::max(high + 0.0, low + 1), ScaleCounts(kHistogramBins)};  // -0 + 0 is 0.
}

// kHistogramBins for a scale that the histogram leaves out.
std::size_t HistogramBin(const Log10Histogram& histogram, double scale) {
  if (!(scale > 0 && std::isfinite(scale))) return kHistogramBins;
  const double bin =
      (std::log10(scale) - histogram.low) * kHistogramBins / (histogram.high - histogram.low);
  return std::min(static_cast<std::size_t>(bin), kHistogramBins - 1);
}

// `counts` is by pattern, or for f32 by its top half.
std::vector<double> ExponentShares(ScaleEncoding encoding, const ScaleCounts& counts,
                                   std::int64_t scales) {
  const auto [shift, exponents] = encoding == ScaleEncoding::kF32            ? std::pair(7, 256)
                                  : encoding == ScaleEncoding::kE8M0         ? std::pair(0, 256)
                                  : encoding == ScaleEncoding::kUnsignedE4M3 ? std::pair(3, 16)
                                                                             : std::pair(10, 32);
  std::vector<double> shares(exponents);
  for (std::size_t pattern = 0; pattern < counts.size(); ++pattern) {
    shares[(pattern >> shift) % exponents] += static_cast<double>(counts[pattern]);
  }
  for (double& share : shares) share /= static_cast<double>(scales);
  return shares;
}

void CountScale(float scale, std::int64_t count, ScaleStats& stats) {
  if (!std::isfinite(scale)) {
    stats.nonfinite += count;
  } else if (scale == 0) {
    stats.zeros += count;
  } else if (scale < 0) {
    stats.negative += count;
  }
}

// The bin of `counts` that holds the item of this rank, and its rank within that bin.
std::pair<std::uint32_t, std::int64_t> FindRank(const ScaleCounts& counts, std::int64_t rank) {
  std::uint32_t bin = 0;
  for (; bin < counts.size() && rank >= counts[bin]; ++bin) rank -= counts[bin];
  if (bin == counts.size()) throw ArtifactError("the scales have changed since they were scanned");
  return {bin, rank};
}

RankedScales DescribeNarrowScales(ScaleEncoding encoding, const ScaleCounts& counts,
                                  ScaleStats& stats) {
  std::vector<std::pair<float, std::int64_t>> finite;
  ScaleRange range;
  for (std::uint32_t pattern = 0; pattern < counts.size(); ++pattern) {
    if (counts[pattern] == 0) continue;
    const float scale = ScaleValue(encoding, pattern);
    CountScale(scale, counts[pattern], stats);
    range.AddIfPositive(scale);
    if (std::isfinite(scale)) finite.emplace_back(scale, counts[pattern]);
  }
  std::ranges::sort(finite);

  stats.histogram = EmptyHistogram(range);
  std::vector<float> scales;
  ScaleCounts repeats;
  for (const auto& [scale, count] : finite) {
    const std::size_t bin = HistogramBin(stats.histogram, scale);
    if (bin < kHistogramBins) stats.histogram.counts[bin] += count;
    scales.push_back(scale);
    repeats.push_back(count);
  }
  return
      [scales = std::move(scales), repeats = std::move(repeats)](std::int64_t a, std::int64_t b) {
        return std::pair<double, double>(scales[FindRank(repeats, a).first],
                                         scales[FindRank(repeats, b).first]);
      };
}

// Keys ascend as their floats do.
std::uint32_t KeyOfPattern(std::uint32_t bits) { return bits >> 31 != 0 ? ~bits : bits | 1U << 31; }
float ScaleOfKey(std::uint32_t key) {
  return std::bit_cast<float>(key >> 31 != 0 ? key ^ 1U << 31 : ~key);
}

// Finds the ranks among the top halves, then counts the bottom halves under just those two.
RankedScales RankWideScales(const ScaleSource& source, const ScaleCounts& by_top_half) {
  ScaleCounts by_key(kHalfPatterns);
  for (std::uint32_t top = 0; top < kHalfPatterns; ++top) {
    if (!std::isfinite(std::bit_cast<float>(top << 16))) continue;
    by_key[KeyOfPattern(top << 16) >> 16] = by_top_half[top];
  }
  return [source, by_key = std::move(by_key)](std::int64_t a, std::int64_t b) {
    const auto [top_a, rank_a] = FindRank(by_key, a);
    const std::array<std::uint32_t, 2> tops = {top_a, FindRank(by_key, b).first};
    const ScaleCounts counts = TallyScales(source, 2 * kHalfPatterns, [&](std::uint32_t bits) {
      const std::uint32_t key = KeyOfPattern(bits);
      if (key >> 16 == tops[0]) return key % kHalfPatterns;
      return kHalfPatterns + (key >> 16 == tops[1] ? key % kHalfPatterns : kHalfPatterns);
    });
    const auto scale_at = [&](std::int64_t rank) {
      const std::uint32_t bin = FindRank(counts, rank).first;
      return ScaleOfKey(tops[bin / kHalfPatterns] << 16 | bin % kHalfPatterns);
    };
    return std::pair<double, double>(scale_at(rank_a), scale_at(rank_a + b - a));
  };
}

// Top halves cannot tell zero from tiny, or place a scale at a bin's edge: hence two more passes.
RankedScales DescribeWideScales(const ScaleSource& source, const ScaleCounts& by_top_half,
                                ScaleStats& stats) {
  std::vector<ScaleStats> counted(ThreadCount());
  std::vector<ScaleRange> ranges(ThreadCount());
  VisitScales(source, [&](std::span<const std::uint32_t> patterns, int worker) {
    ScaleRange range = ranges[worker];
    for (const std::uint32_t bits : patterns) {
      CountScale(std::bit_cast<float>(bits), 1, counted[worker]);
      range.AddIfPositive(std::bit_cast<float>(bits));
    }
    ranges[worker] = range;
  });

  ScaleRange range;
  for (std::size_t worker = 0; worker < counted.size(); ++worker) {
    stats.nonfinite += counted[worker].nonfinite;
    stats.zeros += counted[worker].zeros;
    stats.negative += counted[worker].negative;
    range.AddIfPositive(ranges[worker].least);
    range.AddIfPositive(ranges[worker].greatest);
  }
  stats.histogram = EmptyHistogram(range);
  stats.histogram.counts = TallyScales(source, kHistogramBins, [&](std::uint32_t bits) {
    return HistogramBin(stats.histogram, std::bit_cast<float>(bits));
  });
  return RankWideScales(source, by_top_half);
}

// NumPy's default method, down to the side from which it interpolates.
double InterpolateQuantile(const RankedScales& ranked, std::int64_t count, double q) {
  const double position = q * static_cast<double>(count - 1);
  const auto below = static_cast<std::int64_t>(position);
  const auto [low, high] = ranked(below, std::min(below + 1, count - 1));
  const double weight = position - static_cast<double>(below);
  return weight < 0.5 ? low + (high - low) * weight : high - (high - low) * (1 - weight);
}

ScaleField FindScaleField(DType dtype, std::string_view name) {
  std::vector<std::string> names;
  for (const ScaleField& field : ScaleFieldsOf(dtype)) {
    if (field.name == name) return field;
    names.push_back(Quoted(field.name));
  }
  if (names.empty()) throw UsageError(Cat("ScanScales: ", Name(dtype), " is not a block type"));
  throw UsageError(Cat("ScanScales: ", Name(dtype), " has no scale field ", Quoted(name),
                       "; it has ", Join(names, " and ")));
}

}  // namespace
}  // namespace detail

double ScaleStats::Quantile(double q) const {
  const detail::DefaultFloatEnvironment environment;
  if (!(q >= 0 && q <= 1)) {
    throw UsageError("Quantile takes a share from 0 to 1, and was given " + detail::Exact(q));
  }
  if (!quantile_) throw UsageError("there is no finite scale to take a quantile of");
  return quantile_(q);
}

ScaleStats ScanScales(const Checkpoint& checkpoint, DType dtype, std::string_view field) {
  const detail::DefaultFloatEnvironment environment;
  using namespace detail;
  const ScaleSource source{checkpoint, FindScaleField(dtype, field)};
  const ScaleEncoding encoding = source.field.encoding;
  const int shift = encoding == ScaleEncoding::kF32 ? 16 : 0;
  ScaleCensus census;
  const ScaleCounts counts = TallyScales(
      source, kHalfPatterns, [shift](std::uint32_t bits) { return bits >> shift; }, &census);
  if (census.blocks == 0) {
    throw UsageError(Cat("ScanScales: the checkpoint has no ", Name(dtype), " blocks"));
  }

  ScaleStats stats;
  stats.tensors = census.tensors;
  stats.blocks = census.blocks;
  stats.scales = census.blocks * source.field.count;
  stats.samples = std::move(census.samples);
  stats.exponent_shares = ExponentShares(encoding, counts, stats.scales);
  RankedScales ranked = encoding == ScaleEncoding::kF32
                            ? DescribeWideScales(source, counts, stats)
                            : DescribeNarrowScales(encoding, counts, stats);
  if (const std::int64_t finite = stats.scales - stats.nonfinite; finite > 0) {
    stats.quantile_ = [ranked = std::move(ranked), finite](double q) {
      return InterpolateQuantile(ranked, finite, q);
    };
  }
  return stats;
}

}  // namespace ckptest
