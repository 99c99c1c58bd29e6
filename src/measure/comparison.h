// One pass over two checkpoints, which gathers all that a verdict and its message need.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/compare.h"
#include "ckptest/tolerance.h"
#include "measure/pair_sums.h"
#include "measure/span.h"
#include "tensor/pass.h"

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
  Tolerance tolerance;  // If it is comparable and one was asked for. Then `over` is set.
  Span span;
  SpanFailures spans;
  std::optional<DType> rounded_through;  // See CompareOptions::detect_trips.

  // Only if a tolerance was asked for, which then does not apply. See models/schemes/packed_data.h.
  bool is_packed = false;

  bool comparable() const { return relation <= Relation::kChanged; }
  const PairSums& worst_sums() const { return spans.count > 0 ? spans.worst_sums : sums; }
};

struct CompareOptions {
  ToleranceFor tolerance_for = {};
  // Leaves chunks with equal bytes out of the sums, which then cover sums.count < size values.
  bool skip_identical = false;
  // Without it, a cast-equal pair is reported as changed, which saves a second look at each value.
  bool detect_casts = true;
  // Looks for tensors that are only the reference, rounded through BF16 or F16.
  bool detect_trips = false;
  bool skip_extras = false;  // Even those that both sides have, unless there is nothing else.
};

// A comparison's part in a pass over `actual`.
class Comparer {
 public:
  // Throws UsageError if no name is shared, naming the prefix that would align them.
  Comparer(const Checkpoint& actual, Checkpoint reference, CompareOptions options);

  void Plan(const PassEntry& entry, Jobs& jobs);

  // After the pass: every name of either side, in name order.
  std::vector<ComparedTensor> Take() { return std::move(results_); }

  // Those are the names but for these. See tensor/extras.h.
  const std::vector<std::string>& uncompared_extras() const { return uncompared_extras_; }

 private:
  struct Pairing {
    std::size_t result;
    const CheckpointEntry* reference;  // Null if the tensor is not compared.
  };

  Checkpoint actual_;
  Checkpoint reference_;
  CompareOptions options_;
  std::vector<Pairing> pairings_;  // One for each tensor of `actual`.
  std::vector<ComparedTensor> results_;
  std::vector<std::string> uncompared_extras_;
};

// The same in a pass of its own.
std::vector<ComparedTensor> CompareTensors(const Checkpoint& actual, const Checkpoint& reference,
                                           const CompareOptions& options = {});

// Whether a comparable tensor is outside its tolerance. Over::kAll is not judged here.
bool ExceedsTolerance(const ComparedTensor& tensor);

// All comparable tensors but the packed ones, taken as one vector.
PairSums PooledSums(const std::vector<ComparedTensor>& tensors);

// The public form: worst first, and pooled.
Comparison ToComparison(const std::vector<ComparedTensor>& tensors);

}  // namespace ckptest::detail
