#include "checks/health/zero_runs.h"

#include <algorithm>

#include "checks/health/stripe_peaks.h"

namespace ckptest::detail {
namespace {

// A lost write leaves at least a 4 KiB page: 1,023 whole values of F32, if they are not aligned.
constexpr std::int64_t kShortestHole = 1000;

// Pruning that is worth its while removes more than this share.
constexpr double kMostZerosIfDense = 0.25;

// A value or two beside a row of zeros may be zero by chance, above all in 8 bits or fewer.
constexpr std::int64_t kChanceZeros = 8;

// Damage seldom falls on row boundaries, and not this often in one tensor.
constexpr std::int64_t kRunsOfAPattern = 4;

// Vocabularies and hidden sizes are padded to a multiple of at most this.
constexpr std::int64_t kMostPaddingRows = 256;

constexpr std::size_t kMaxRememberedRuns = 16384;

bool IsNearRowStart(std::int64_t position, std::int64_t row) {
  return position % row <= kChanceZeros;
}

bool IsNearRowEnd(std::int64_t position, std::int64_t row) {
  return (row - position % row) % row <= kChanceZeros;
}

bool SpansWholeRows(const ZeroRun& run, const TensorProfile& profile) {
  const std::int64_t row = profile.row_values;
  return IsNearRowEnd(run.begin, row) && IsNearRowStart(run.end, row);
}

// Padding rows, unused tokens, a dead neuron, or pruned ones.
bool AreZeroRowsUsual(const ZeroRun& run, const TensorProfile& profile, bool pruned) {
  const std::int64_t rows = run.length() / profile.row_values;
  const std::int64_t all_rows = profile.expert_values() / profile.row_values;
  const bool at_end = IsNearRowStart(run.end, profile.expert_values());
  if (pruned && rows <= all_rows / 4) return true;
  if (profile.role == TensorRole::kTable) {
    return rows <= std::max<std::int64_t>(at_end ? all_rows / 2 : all_rows / 8, 1);
  }
  return rows <= all_rows / 8 && (rows == 1 || (at_end && rows < kMostPaddingRows));
}

// The sines of position 0, or the padding at the end of a vector.
bool IsPartOfRowUsual(const ZeroRun& run, const TensorProfile& profile) {
  if (!profile.is_matrix) return run.end == profile.values && run.length() <= profile.values / 8;
  return profile.role == TensorRole::kTable && run.end <= profile.row_values + kChanceZeros;
}

}  // namespace

bool ZeroRuns::IsShort(const ZeroRun& run) const {
  return run.length() < (is_sparse_ ? expert_values_ : kStripeValues);
}

void ZeroRuns::BecomeSparse() {
  is_sparse_ = true;
  if (runs_.size() < 3) return;
  const auto is_short = [this](const ZeroRun& run) { return IsShort(run); };
  runs_.erase(std::remove_if(runs_.begin() + 1, runs_.end() - 1, is_short), runs_.end() - 1);
}

void ZeroRuns::Add(ZeroRun run) {
  if (!runs_.empty() && runs_.back().end == run.begin) {
    runs_.back().end = run.end;
  } else if (runs_.size() > 1 && IsShort(runs_.back())) {
    runs_.back() = run;
  } else {
    runs_.push_back(run);
    if (runs_.size() > kMaxRememberedRuns && !is_sparse_) BecomeSparse();
  }
}

void ZeroRuns::Merge(const ZeroRuns& later) {
  if (later.is_sparse_ && !is_sparse_) BecomeSparse();
  for (const ZeroRun& run : later.runs_) Add(run);
}

std::vector<ZeroRun> ZeroRuns::long_runs() const {
  std::vector<ZeroRun> runs = runs_;
  std::erase_if(runs, [this](const ZeroRun& run) { return IsShort(run); });
  return runs;
}

std::optional<ZeroRun> FindHole(const TensorProfile& profile, const ZeroRuns& zero_runs,
                                std::int64_t zeros) {
  if (zero_runs.is_sparse()) return std::nullopt;
  const std::vector<ZeroRun> runs = zero_runs.long_runs();
  std::int64_t in_runs = 0;
  std::int64_t of_rows = 0;
  for (const ZeroRun& run : runs) {
    in_runs += run.length();
    of_rows += SpansWholeRows(run, profile) ? 1 : 0;
  }
  const auto rest = static_cast<double>(profile.values - in_runs);
  if (static_cast<double>(zeros - in_runs) > kMostZerosIfDense * rest) return std::nullopt;

  // A triangle, a band or padded columns leave a run in row after row.
  const std::int64_t rows = profile.values / profile.row_values;
  const bool banded =
      profile.is_matrix && std::ssize(runs) - of_rows >= std::max(kRunsOfAPattern, rows / 16);

  std::optional<ZeroRun> longest;
  for (const ZeroRun& run : runs) {
    if (run.length() < (longest ? longest->length() + 1 : kShortestHole)) continue;
    if (banded && run.length() < 2 * profile.row_values) continue;
    const bool usual = SpansWholeRows(run, profile)
                           ? AreZeroRowsUsual(run, profile, of_rows >= kRunsOfAPattern)
                           : IsPartOfRowUsual(run, profile);
    if (!usual) longest = run;
  }
  return longest;
}

}  // namespace ckptest::detail
