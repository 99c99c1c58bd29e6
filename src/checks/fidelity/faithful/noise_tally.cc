#include "checks/fidelity/faithful/noise_tally.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "checks/fidelity/faithful/peaks.h"
#include "measure/pair_chunk.h"

namespace ckptest::detail {
namespace {

// The error of n values strays from its mean by up to this many parts in sqrt(n).
constexpr double kScatter = 2.5;

// However coarse the encoding, zeros are no likeness: they have a relerr of 1.
constexpr double kLargestBound = 0.97;

constexpr double kLargestSparedRelerr = 6;
constexpr double kLeastSparedCos = 0.1;
constexpr double kLargestSparedCos = 0.98;

// The sum, over the values from `first` on, of the square of the peak of each one's group.
double PeakSquares(const std::vector<float>& peaks, std::int64_t group, std::int64_t first,
                   std::int64_t count) {
  const auto square = [](double peak) { return peak * peak; };
  const auto begin = peaks.begin() + first / group;
  const auto end = peaks.begin() + (first + count + group - 1) / group;
  const double whole_groups = std::transform_reduce(begin, end, 0.0, std::plus(), square);
  return whole_groups * static_cast<double>(group) -
         square(*begin) * static_cast<double>(first % group) -
         square(end[-1]) * static_cast<double>((group - (first + count) % group) % group);
}

}  // namespace

void PartFailures::Merge(const PartFailures& later) {
  if (later.count > 0 &&
      (count == 0 || later.worst_deviation.excess() > worst_deviation.excess())) {
    worst = later.worst;
    worst_deviation = later.worst_deviation;
    is_worst_zero = later.is_worst_zero;
  }
  parts += later.parts;
  count += later.count;
  are_all_sparable = are_all_sparable && later.are_all_sparable;
  largest_error = std::max(largest_error, later.largest_error);
}

void NoiseTally::Squares::Merge(const Squares& later) {
  count += later.count;
  error += later.error;
  subject += later.subject;
  source += later.source;
  peaks += later.peaks;
  largest = std::max(largest, later.largest);
}

// GPTQ adds to a row. It neither erases it, nor turns it round, nor only scales it.
bool NoiseTally::Squares::is_sparable() const {
  const double cos = (subject + source - error) / (2 * std::sqrt(subject * source));
  return error < kLargestSparedRelerr * kLargestSparedRelerr * source && subject > 0 &&
         cos > kLeastSparedCos && cos < kLargestSparedCos;
}

void NoiseTally::Absorb(const Chunk& chunk) {
  const std::int64_t group = plan_.noise.of_peak > 0 ? plan_.noise.group : 0;
  std::vector<float> peaks;
  if (group > 0) peaks = PeaksOfGroups(plan_.source, chunk.bytes[1], group);
  PairChunk pair(plan_.subject, plan_.source, chunk);
  for (std::int64_t at = 0; at < chunk.count;) {
    const std::int64_t row = (chunk.first + at) / row_values();
    const std::int64_t count =
        std::min(chunk.count - at, (row + 1) * row_values() - (chunk.first + at));
    PairChunk::Range range = pair.Sum(at, count);
    if (range.sums.max_abs > sums_.max_abs) pair.Locate(range);
    sums_.Merge(range.sums);
    AddToRow(row,
             {count, static_cast<double>(range.sums.diff_squares),
              static_cast<double>(range.sums.actual_squares),
              static_cast<double>(range.sums.reference_squares),
              group > 0 ? PeakSquares(peaks, group, at, count) : 0, range.sums.reference_max_abs});
    at += count;
  }
}

void NoiseTally::Merge(const NoiseTally& later) {
  sums_.Merge(later.sums_);
  total_.Merge(later.total_);
  for (const auto& [index, part] : later.open_rows_) AddToRow(index, part);
  for (const auto& [index, part] : later.open_experts_) AddToExpert(index, part);
  rows_.Merge(later.rows_);
  experts_.Merge(later.experts_);
}

void NoiseTally::Close() {
  if (plan_.row == 0 && !open_rows_.empty()) AddRow(0, open_rows_.at(0));
  for (const auto& [index, part] : open_experts_) Judge(part, index, 1, experts_);
  open_rows_.clear();
  open_experts_.clear();
}

bool NoiseTally::Complete(OpenParts& open, std::int64_t index, std::int64_t size, Squares& part) {
  if (part.count == size) return true;
  Squares& so_far = open[index];
  so_far.Merge(part);
  if (so_far.count < size) return false;
  part = open.extract(index).mapped();
  return true;
}

void NoiseTally::AddToRow(std::int64_t index, Squares part) {
  if (Complete(open_rows_, index, row_values(), part)) AddRow(index, part);
}

void NoiseTally::AddRow(std::int64_t index, Squares part) {
  if (plan_.noise.group <= 0) {
    const double peak = std::max(part.largest, plan_.whole_peak);
    part.peaks = peak * peak * static_cast<double>(part.count);
  }
  if (plan_.row > 0 && !Judge(part, index, plan_.row_allowance, rows_) && plan_.spares_rows &&
      part.is_sparable()) {
    part.error = 0;
  }
  total_.Merge(part);
  if (plan_.expert > 0) AddToExpert(index * plan_.row / plan_.expert, part);
}

void NoiseTally::AddToExpert(std::int64_t index, Squares part) {
  if (Complete(open_experts_, index, plan_.expert, part)) Judge(part, index, 1, experts_);
}

bool NoiseTally::Judge(const Squares& part, std::int64_t index, double allowance,
                       PartFailures& failures) const {
  const Deviation deviation = DeviationOf(part, allowance);
  failures.Merge(deviation.holds() ? PartFailures{1, 0, -1, {}}
                                   : PartFailures{1, 1, index, deviation, part.error,
                                                  part.subject == 0, part.is_sparable()});
  return deviation.holds();
}

Deviation NoiseTally::DeviationOf(const Squares& part, double allowance, bool is_whole) const {
  const Noise& noise = plan_.noise;
  const auto count = static_cast<double>(part.count);
  // Zeros need not stay zeros where they share a scale with other values.
  if (part.source == 0) {
    const double allowed =
        std::hypot(allowance * noise.of_peak * plan_.whole_peak, noise.underflow);
    return {std::sqrt(part.error / count), std::max(allowed, 1e-30)};
  }
  const double typical = std::sqrt(noise.of_peak * noise.of_peak * part.peaks / part.source +
                                   noise.of_value * noise.of_value);
  double bound = allowance * typical * (1 + kScatter / std::sqrt(count));
  const bool has_own_scales =
      noise.group == Noise::kEachRow || (noise.group > 0 && plan_.row % noise.group == 0);
  if (is_whole || part.count == plan_.size || (part.subject == 0 && has_own_scales))
    bound = std::min(bound, kLargestBound);
  const double lost = noise.underflow * noise.underflow * count / part.source;
  return {std::sqrt(part.error / part.source), std::sqrt(bound * bound + std::min(lost, 4.0))};
}

}  // namespace ckptest::detail
