// One pass over two checkpoints, which gathers all that a verdict and its message need.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/compare.h"
#include "ckptest/tolerance.h"
#include "measure/pair_sums.h"
#include "measure/span.h"
#include "tensor/neighbours.h"
#include "tensor/pass.h"

namespace ckptest::detail {

// The rows or matrices of one tensor that are outside the tolerance.
struct SpanFailures {
  std::int64_t spans = 0;  // How many were judged.
  std::int64_t count = 0;
  std::vector<std::int64_t> first_few;
  std::int64_t worst = -1;
  PairSums worst_sums;
};

struct Side {
  DType dtype = DType::kUnknown;
  Shape shape;
};

// What is known of a pair before it is read. Many pairs share one.
struct PairForm {
  Side actual;     // Unless it is missing.
  Side reference;  // Unless it is unexpected.
  std::int64_t size = 0;
  Tolerance tolerance;  // If it is comparable and one was asked for. Then `over` is set.
  Span span;
  // Only if a tolerance was asked for, which then does not apply. See models/schemes/packed_data.h.
  bool is_packed = false;

  std::int64_t SpanValues() const;  // In one row or matrix, or 0 if the tensor is judged whole.
};

struct ComparedTensor {
  std::string name;
  Relation relation = Relation::kChanged;
  std::optional<DType> rounded_through;  // See CompareOptions::detect_trips.
  std::shared_ptr<const PairForm> form;
  PairSums sums;  // If it is comparable. See CompareOptions::skip_identical.
  std::shared_ptr<const SpanFailures> failed_spans;  // Null if there is none.

  const Side& actual() const { return form->actual; }
  const Side& reference() const { return form->reference; }
  std::int64_t size() const { return form->size; }
  const Tolerance& tolerance() const { return form->tolerance; }
  bool is_packed() const { return form->is_packed; }

  bool comparable() const { return relation <= Relation::kChanged; }
  const PairSums& worst_sums() const { return failed_spans ? failed_spans->worst_sums : sums; }
};

struct CompareOptions {
  ToleranceFor tolerance_for = {};
  // Leaves chunks with equal bytes out of the sums, which then cover sums.count < size values.
  bool skip_identical = false;
  // Without it, a cast-equal pair is reported as changed, which saves a second look at each value.
  bool detect_casts = true;
  bool skip_casts = false;  // As skip_identical, for chunks that are rounded from F32 or F64.
  // Looks for tensors that are only the reference, rounded through BF16 or F16.
  bool detect_trips = false;
  // Without it, a small tensor that is within its tolerance is not searched for its worst value.
  bool locate_all = true;
  bool skip_extras = false;  // Even those that both sides have, unless there is nothing else.
};

// A comparison's part in a pass over `actual`.
class Comparer {
 public:
  // Throws UsageError if no name is shared, naming the prefix that would align them.
  Comparer(const Checkpoint& actual, Checkpoint reference, CompareOptions options);

  void Plan(const PassEntry& entry, Jobs& jobs);

  // After the pass: every name of either side, in name order.
  std::vector<ComparedTensor> Take();

  // Those are the names but for these. See tensor/extras.h.
  const std::vector<std::string>& uncompared_extras() const { return uncompared_extras_; }

 private:
  struct Pairing {
    std::size_t result;
    const CheckpointEntry* reference;  // Null if the tensor is not compared.
  };

  ComparedTensor OnOneSideOnly(const CheckpointEntry& entry, Relation relation);
  std::shared_ptr<const PairForm> SharedForm();

  Checkpoint actual_;
  Checkpoint reference_;
  CompareOptions options_;
  std::vector<Pairing> pairings_;  // One for each tensor of `actual`.
  std::vector<ComparedTensor> results_;
  std::vector<std::string> uncompared_extras_;
  SmallPairs small_;
  PairForm form_;  // Of the pair at hand. It is used again, to spare allocations.
  std::vector<std::shared_ptr<const PairForm>> recent_forms_;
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
