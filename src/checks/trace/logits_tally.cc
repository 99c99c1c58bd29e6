#include "checks/trace/logits_tally.h"

#include <algorithm>

#include "checks/trace/logits_kernel.h"
#include "tensor/pieces.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kWorstRowsKept = 3;

// log(e^a + e^b)
double LogOfSum(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == -HUGE_VAL ? a : a + std::log1p(std::exp(b - a));
}

struct LogShares {
  double earlier;
  double later;
};

// Joins them, and gives the share of the mass that each had. Peaks are subtracted from each other
// first, so that no offset costs digits.
LogShares JoinSides(LogitsSide& side, const LogitsSide& later) {
  if (later.peak == -HUGE_VAL) return {0, -HUGE_VAL};
  const double peak = std::max(side.peak, later.peak);
  const LogShares masses = {side.peak - peak + side.log_mass, later.peak - peak + later.log_mass};
  side = {peak, later.peak > side.peak ? later.top : side.top,
          LogOfSum(masses.earlier, masses.later)};
  return {masses.earlier - side.log_mass, masses.later - side.log_mass};
}

// What a part with these shares, and this divergence within it, adds to that of the whole.
double KlOfPart(double log_reference, double log_actual, double kl) {
  const double weight = std::exp(log_reference);
  return weight == 0 ? 0 : weight * (log_reference - log_actual + kl);
}

template <class Value>
LogitsStretch MeasureInDouble(std::span<const Value> actual, std::span<const Value> reference) {
  LogitsStretch stretch;
  for (const auto& [side, values] :
       {std::pair(&stretch.actual, actual), std::pair(&stretch.reference, reference)}) {
    stretch.has_stray =
        stretch.has_stray || !std::ranges::all_of(values, [](Value x) { return x < HUGE_VAL; });
    side->peak = stretch.has_stray ? -HUGE_VAL : *std::ranges::max_element(values);
    if (side->peak == -HUGE_VAL) continue;
    double mass = 0;
    for (const double value : values) mass += std::exp(value - side->peak);
    side->log_mass = std::log(mass);
  }
  if (stretch.reference.peak == -HUGE_VAL || stretch.actual.peak == -HUGE_VAL) return stretch;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    stretch.kl += KlOfPart(reference[i] - stretch.reference.peak - stretch.reference.log_mass,
                           actual[i] - stretch.actual.peak - stretch.actual.log_mass, 0);
  }
  return stretch;
}

LogitsStretch MeasureStretch(std::span<const double> actual, std::span<const double> reference) {
  return MeasureInDouble(actual, reference);
}

LogitsStretch MeasureStretch(std::span<const float> actual, std::span<const float> reference) {
  const LogitPeaks peaks = FindLogitPeaks(actual, reference.data());
  if (!peaks.is_orderly || std::min(peaks.actual, peaks.reference) == -HUGE_VALF)
    return MeasureInDouble(actual, reference);
  const LogitSums sums = SumLogits(actual, reference.data(), peaks);
  if (sums.least_d < -1e4) return MeasureInDouble(actual, reference);
  // Where the two sides are close, u / w has too few digits left for the little that they differ.
  const bool is_close = sums.rest < 0.05 * sums.w;
  const double log_ratio =
      is_close ? std::log1p((sums.wd + sums.rest) / sums.w) : std::log(sums.u / sums.w);
  const double log_mass = std::log(sums.w);
  return {.actual = {peaks.actual, -1, log_mass + log_ratio},
          .reference = {peaks.reference, -1, log_mass},
          .kl = log_ratio - sums.wd / sums.w};
}

void KeepIfAmongWorst(const LogitsStretch& row, std::vector<LogitsStretch>& worst) {
  if (worst.size() == kWorstRowsKept && row.kl <= worst.back().kl) return;
  worst.insert(std::ranges::upper_bound(worst, row.kl, std::greater(), &LogitsStretch::kl), row);
  worst.resize(std::min(worst.size(), kWorstRowsKept));
}

}  // namespace

void LogitsStretch::Merge(const LogitsStretch& later) {
  count += later.count;
  has_stray = has_stray || later.has_stray;
  const LogShares ours = JoinSides(actual, later.actual);
  const LogShares theirs = JoinSides(reference, later.reference);
  kl = KlOfPart(theirs.earlier, ours.earlier, kl) + KlOfPart(theirs.later, ours.later, later.kl);
}

void LogitsTally::Absorb(const Chunk& chunk) {
  const auto absorb = [&](std::int64_t first, auto actual, auto reference) {
    AbsorbPiece(first, actual, reference);
  };
  if (Info(actual_).to_float != nullptr && Info(reference_).to_float != nullptr) {
    ForEachPiecePair<float>(actual_, reference_, chunk, absorb);
  } else {
    ForEachPiecePair<double>(actual_, reference_, chunk, absorb);
  }
}

template <class Value>
void LogitsTally::AbsorbPiece(std::int64_t first, std::span<const Value> actual,
                              std::span<const Value> reference) {
  for (std::int64_t at = 0; at < std::ssize(actual);) {
    const std::int64_t column = (first + at) % width_;
    const std::int64_t count = std::min(std::ssize(actual) - at, width_ - column);
    LogitsStretch stretch = MeasureStretch(actual.subspan(at, count), reference.subspan(at, count));
    stretch.row = (first + at) / width_;
    stretch.count = count;
    // Few stretches have a new peak, and only for those does its place matter.
    const LogitsStretch open = tail_ && tail_->row == stretch.row ? *tail_ : LogitsStretch();
    const auto locate = [&](LogitsSide& side, const LogitsSide& so_far,
                            std::span<const Value> values) {
      if (side.peak > so_far.peak)
        side.top = column + (std::ranges::find(values, side.peak) - values.begin());
    };
    locate(stretch.actual, open.actual, actual.subspan(at, count));
    locate(stretch.reference, open.reference, reference.subspan(at, count));
    AddStretch(stretch);
    at += count;
  }
}

void LogitsTally::AddStretch(const LogitsStretch& stretch) {
  if (tail_ && tail_->row == stretch.row) {
    tail_->Merge(stretch);
  } else {
    if (tail_) head_ = tail_;
    tail_ = stretch;
  }
  if (tail_->count < width_) return;
  tail_->kl = std::max(tail_->kl, 0.0);
  AddRow(*tail_);
  tail_.reset();
}

void LogitsTally::AddRow(const LogitsStretch& row) {
  ++rows;
  if (!row.is_distribution()) {
    if (broken++ == 0) first_broken = row;
    return;
  }
  total_kl_ += row.kl;
  KeepIfAmongWorst(row, worst);
  if (row.agrees()) return;
  ++disagreeing;
  KeepIfAmongWorst(row, worst_disagreeing);
}

void LogitsTally::Merge(const LogitsTally& later) {
  if (later.head_) AddStretch(*later.head_);
  rows += later.rows;
  disagreeing += later.disagreeing;
  broken += later.broken;
  total_kl_ += later.total_kl_;
  if (!first_broken) first_broken = later.first_broken;
  for (const LogitsStretch& row : later.worst) KeepIfAmongWorst(row, worst);
  for (const LogitsStretch& row : later.worst_disagreeing) KeepIfAmongWorst(row, worst_disagreeing);
  if (later.tail_) AddStretch(*later.tail_);
}

}  // namespace ckptest::detail
