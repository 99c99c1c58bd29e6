// ckptest diff
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checks/trace/divergence.h"
#include "ckptest/checkpoint.h"
#include "ckptest/tolerance.h"
#include "cli/command.h"
#include "measure/comparison.h"
namespace ckptest::detail::cli {

struct DiffOptions {
  Path reference;
  Path actual;
  Tolerance tolerance;  // With no bound, only identical tensors pass.
  bool in_order = false;
  std::optional<Path> report;
  std::optional<Path> html;
};

struct DiffRow {
  struct Notes {
    std::string cause;   // "likely cause: ...", if there is one.
    std::string advice;  // For the first that has any.
  };
  const ComparedTensor* tensor;
  bool fails = false;
  double severity = 0;                      // With bounds, its error over its bound.
  std::shared_ptr<const Notes> notes = {};  // Only for those of the worst that fail.

  std::string cause() const { return notes ? notes->cause : ""; }
  std::string advice() const { return notes ? notes->advice : ""; }

  // Whether the figures of the whole tensor leave it unclear why it fails.
  bool NeedsMoreThanFigures() const {
    return fails && tensor->comparable() &&
           (tensor->is_packed() || tensor->failed_spans || !tensor->sums.finite() ||
            tensor->sums.max_abs == 0);
  }
};

// One comparison, as every output format takes it.
struct Diff {
  Checkpoint reference;
  Checkpoint actual;
  std::shared_ptr<const JudgedComparison> judged;  // The rows point into it.
  Outcome outcome = Outcome::kHolds;
  bool has_bounds = false;
  std::string verdict = {};                   // "3 of 8 tensors fail"
  std::string demand = {};                    // "each tensor: relerr <= 0.1"
  std::string advice = {};                    // Lines with the flags that would pair more tensors.
  std::string extras = {};                    // Those that were left out, to follow the verdict.
  std::vector<std::string> settings = {};     // A line for each that differs. They fail nothing.
  std::optional<Divergence> divergence = {};  // With --in-order,
  std::string divergence_lines = {};          // and what it says, which takes a read.
  std::vector<DiffRow> rows = {};             // Every name of either side, worst first.
  std::vector<std::size_t> worst = {};        // The rows that the terminal shows.
  Distance pooled = {};                       // All comparable tensors, taken as one vector.

  std::int64_t Count(Relation relation) const;
  bool HasOverallError() const { return pooled.relerr > 0 && std::isfinite(pooled.relerr); }
};

inline constexpr std::array kAllRelations = {Relation::kIdentical, Relation::kCastEqual,
                                             Relation::kChanged,   Relation::kShapeMismatch,
                                             Relation::kMissing,   Relation::kUnexpected};

// "BF16[8,64]", "BF16 -> Q8_0[8,64]" or "F32[2,4] -> F32[4,2]": the reference, then the actual.
std::string TypesText(const ComparedTensor& tensor);

std::string CosText(double cos);

Reply RunDiff(const Settings& settings, const DiffOptions& options);

}  // namespace ckptest::detail::cli
