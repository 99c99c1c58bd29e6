// One pass over two checkpoints, which gathers all that a verdict and its message need.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/compare.h"
#include "ckptest/tolerance.h"
#include "measure/pair_sums.h"

namespace ckptest::detail {

// The rows or matrices of one tensor that are outside the tolerance.
struct SpanFailures {
  std::int64_t spans = 0;  // How many were judged. 0: the tensor is judged whole.
  std::int64_t count = 0;
  std::vector<std::int64_t> first_few;
  std::int64_t worst = -1;
  PairSums worst_sums;
};

struct Side {
  DType dtype = DType::kUnknown;
  Shape shape;
};

struct ComparedTensor {
  std::string name;
  Relation relation = Relation::kChanged;
  Side actual;     // Unless it is missing.
  Side reference;  // Unless it is unexpected.
  std::int64_t size = 0;
  PairSums sums;        // If it is comparable. See CompareOptions::skip_identical.
  Tolerance tolerance;  // If it is comparable and one was asked for, with `over` resolved.
  SpanFailures spans;

  bool comparable() const { return relation <= Relation::kChanged; }
};

struct CompareOptions {
  ToleranceFor tolerance_for = {};
  // Leaves chunks with equal bytes out of the sums, which then cover sums.count < size values.
  bool skip_identical = false;
  // Without it, a cast-equal pair is reported as changed, which saves a second look at each value.
  bool detect_casts = true;
};

// Every name of either side, in name order. Throws UsageError if none is shared, naming the prefix
// that would align them.
std::vector<ComparedTensor> CompareTensors(const Checkpoint& actual, const Checkpoint& reference,
                                           const CompareOptions& options = {});

// Whether a comparable tensor is outside its tolerance. Over::kAll is not judged here.
bool ExceedsTolerance(const ComparedTensor& tensor);

// Tensors that share a tolerance over Over::kAll.
struct Pool {
  Tolerance tolerance;
  PairSums sums;
  std::vector<std::size_t> members;
};

std::vector<Pool> FailingPools(const std::vector<ComparedTensor>& tensors);

// The public form: worst first, and pooled.
Comparison ToComparison(const std::vector<ComparedTensor>& tensors);

}  // namespace ckptest::detail
