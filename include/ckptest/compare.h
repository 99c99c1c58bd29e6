// The figures behind the comparing matchers, for tests that want to record or combine them:
//
//   const Comparison all = Compare(tuned, base);
//   RecordProperty("changed", all.Count(Relation::kChanged));
//   EXPECT_LT(all.at("lm_head.weight").distance->relerr, all.pooled->relerr);
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest {

enum class Relation {
  kIdentical,  // The same dtype and bytes.
  // Different dtypes: floats of which one side, rounded to nearest even, gives the other; or
  // integers with equal values.
  kCastEqual,
  kChanged,
  kShapeMismatch,
  kMissing,     // Only in the reference.
  kUnexpected,  // Only in the actual checkpoint.
};

// "identical", "cast-equal", "changed", "misshapen", "missing", "unexpected".
std::string_view Name(Relation relation);
std::ostream& operator<<(std::ostream& out, Relation relation);

// As tolerance.h defines them. If either side has a non-finite value, relerr and max_abs are
// infinite and cos is NaN.
struct Distance {
  double relerr = 0;
  double cos = 1;
  double max_abs = 0;
  double reference_max_abs = 0;
};

struct TensorDiff {
  std::string name;
  Relation relation = Relation::kChanged;
  std::optional<Distance> distance;  // Present if both sides have the tensor, with one shape.
};

namespace detail {
// Speeds up Comparison::at, which stays right if `tensors` has been changed since.
struct ComparisonIndex {
  std::vector<std::uint32_t> positions_by_name;
};
}  // namespace detail

struct Comparison {
  std::vector<TensorDiff> tensors;  // Every name of either side, worst first.
  std::optional<Distance> pooled;   // All comparable tensors, taken as one vector.
  detail::ComparisonIndex _ = {};

  TensorDiff at(std::string_view name) const;  // Throws UsageError, with the nearest names.
  std::int64_t Count(Relation relation) const;
};

// Reads each side once. Throws UsageError if the two have no name in common.
Comparison Compare(const Checkpoint& actual, const Checkpoint& reference);

}  // namespace ckptest
