#include "measure/comparison.h"

#include <algorithm>
#include <array>
#include <ostream>
#include <tuple>
#include <utility>

#include "dtypes/dtype_table.h"
#include "io/float_environment.h"
#include "measure/bounds.h"
#include "measure/pair_tally.h"
#include "measure/trip_check.h"
#include "models/schemes/packed_data.h"
#include "tensor/data.h"
#include "tensor/extras.h"
#include "tensor/scan.h"
#include "text/errors.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

Side SideOf(const Tensor& tensor) { return {tensor.dtype(), tensor.shape()}; }

// The values in one row or matrix, or 0 if the tensor is judged whole.
std::int64_t SpanValues(const ComparedTensor& tensor) {
  const Shape& shape = tensor.actual.shape;
  if (tensor.span.kind == Span::kWhole) return 0;
  std::int64_t span = Info(tensor.actual.dtype).values_per_element();
  for (std::size_t axis = shape.size() - tensor.span.axes; axis < shape.size(); ++axis)
    span *= shape[axis];
  return span < tensor.size ? span : 0;
}

Tolerance ChooseTolerance(const ToleranceFor& tolerance_for, const std::string& name,
                          const Tensor& actual) {
  Tolerance tolerance = tolerance_for(name, actual);
  try {
    Validate(tolerance);
  } catch (const UsageError& error) {
    throw UsageError(Cat("for ", Quoted(name), ", ", CauseOf(error, Voice::kCpp)));
  }
  return tolerance;
}

// A tensor that is made on demand is not made just to say what type it has.
ComparedTensor OnOneSideOnly(const CheckpointEntry& entry, Relation relation) {
  ComparedTensor result;
  result.name = entry.name;
  result.relation = relation;
  Side& side = relation == Relation::kMissing ? result.reference : result.actual;
  if (!entry.make) side = SideOf(entry.tensor);
  return result;
}

// Integers may have another width, as an index does in I32 and in I64.
bool HasSameCodes(const ComparedTensor& tensor) {
  const auto is_integer = [](const Side& side) {
    return Info(side.dtype).kind == DTypeKind::kInteger;
  };
  return tensor.relation == Relation::kIdentical ||
         (is_integer(tensor.actual) && is_integer(tensor.reference) && tensor.sums.max_abs == 0);
}

// Tensors that cannot be measured are the worst; then the largest relerr.
auto Badness(const TensorDiff& diff) {
  return std::tuple(!diff.distance, diff.distance ? diff.distance->relerr : 0, diff.relation);
}

}  // namespace

Comparer::Comparer(const Checkpoint& actual, Checkpoint reference, CompareOptions options)
    : actual_(actual), reference_(std::move(reference)), options_(std::move(options)) {
  RequireTensors(actual, "the comparison");
  RequireTensors(reference_, "the comparison");
  const std::vector<CheckpointEntry>& left = DataOf(actual).entries;
  const std::vector<CheckpointEntry>& right = DataOf(reference_).entries;
  results_.reserve(std::max(left.size(), right.size()));
  const bool forgives_extras = !SaveSameExtras(actual, reference_);
  const auto is_extra = [](const CheckpointEntry& entry) { return IsExtra(entry); };
  const bool skips_extras = options_.skip_extras && !std::ranges::all_of(left, is_extra);
  bool shares_a_name = false;
  auto a = left.begin();
  auto r = right.begin();
  while (a != left.end() || r != right.end()) {
    const int order = a == left.end() ? 1 : r == right.end() ? -1 : a->name.compare(r->name);
    const CheckpointEntry& entry = order <= 0 ? *a++ : *r;
    const CheckpointEntry* other = order >= 0 ? &*r++ : nullptr;
    const bool is_left_out = IsExtra(entry) && (order == 0 ? skips_extras : forgives_extras);
    if (order <= 0) pairings_.push_back({results_.size(), is_left_out ? nullptr : other});
    if (is_left_out) {
      uncompared_extras_.push_back(entry.name);
    } else if (order == 0) {
      results_.emplace_back().name = entry.name;
      shares_a_name = true;
    } else {
      results_.push_back(
          OnOneSideOnly(entry, order < 0 ? Relation::kUnexpected : Relation::kMissing));
    }
  }
  if (shares_a_name) return;
  ThrowUsageError([&](Voice voice) {
    return "nothing can be compared: " + NoCommonName(actual.names(), reference_.names(), voice) +
           OneSidedSchemeLine(actual, reference_, voice);
  });
}

void Comparer::Plan(const PassEntry& entry, Jobs& jobs) {
  const Pairing& pairing = pairings_[entry.index()];
  if (pairing.reference == nullptr) return;
  ComparedTensor& result = results_[pairing.result];
  const Tensor& actual = entry.tensor();
  const Tensor reference = pairing.reference->Resolve();
  result.actual = SideOf(actual);
  result.reference = SideOf(reference);
  if (result.actual.shape != result.reference.shape || actual.size() != reference.size()) {
    result.relation = Relation::kShapeMismatch;
    return;
  }
  result.size = actual.size();
  if (options_.tolerance_for) {
    result.tolerance = ChooseTolerance(options_.tolerance_for, result.name, actual);
    result.is_packed = IsPackedData(actual_, result.name, actual) ||
                       IsPackedData(reference_, result.name, reference);
    if (result.is_packed) result.tolerance.over = Over::kTensor;
    result.span = SpanOf(result.tolerance.over, result.name, actual, reference);
    if (!result.tolerance.over)
      result.tolerance.over = result.span.kind == Span::kWhole ? Over::kTensor : Over::kMatrix;
  }
  PairPlan plan = {actual.dtype(),        reference.dtype(),  options_.skip_identical,
                   options_.detect_casts, SpanValues(result), result.tolerance};
  if (plan.span == 0) plan.order = StorageOrder::SharedBy(actual, reference);
  std::vector<Tensor> inputs = {plan.order ? plan.order->Of(actual) : actual,
                                plan.order ? plan.order->Of(reference) : reference};
  if (options_.detect_trips) {
    jobs.Add(inputs, TripCheck(plan.actual, plan.reference),
             [&result](const TripCheck& trip) { result.rounded_through = trip.through(); });
  }
  jobs.Add(std::move(inputs), PairTally(plan), [&result](const PairTally& tally) {
    result.relation = tally.relation();
    result.sums = tally.sums();
    // Codes that a file labels as floats may read as NaN.
    if (result.is_packed && result.relation == Relation::kIdentical) {
      result.sums = {};
      result.sums.count = result.size;
    }
    result.spans = tally.span_failures();
  });
}

std::vector<ComparedTensor> CompareTensors(const Checkpoint& actual, const Checkpoint& reference,
                                           const CompareOptions& options) {
  Comparer comparer(actual, reference, options);
  ScanCheckpoint(actual, [&](const PassEntry& entry, Jobs& jobs) { comparer.Plan(entry, jobs); });
  return comparer.Take();
}

bool ExceedsTolerance(const ComparedTensor& tensor) {
  if (tensor.is_packed) return !HasSameCodes(tensor);
  if (tensor.tolerance.over == Over::kAll) return false;
  if (tensor.spans.spans > 0) return tensor.spans.count > 0;
  return !IsWithin(tensor.sums.distance(), tensor.tolerance);
}

PairSums PooledSums(const std::vector<ComparedTensor>& tensors) {
  PairSums pooled;
  for (const ComparedTensor& tensor : tensors) {
    if (tensor.comparable() && !tensor.is_packed) pooled.Merge(tensor.sums);
  }
  return pooled;
}

Comparison ToComparison(const std::vector<ComparedTensor>& tensors) {
  Comparison comparison;
  for (const ComparedTensor& tensor : tensors) {
    comparison.tensors.push_back({tensor.name, tensor.relation, std::nullopt});
    if (tensor.comparable()) comparison.tensors.back().distance = tensor.sums.distance();
  }
  if (std::ranges::any_of(tensors, &ComparedTensor::comparable))
    comparison.pooled = PooledSums(tensors).distance();
  std::stable_sort(
      comparison.tensors.begin(), comparison.tensors.end(),
      [](const auto& left, const auto& right) { return Badness(left) > Badness(right); });
  return comparison;
}

}  // namespace detail

std::string_view Name(Relation relation) {
  constexpr std::array kNames = {"identical", "cast-equal", "changed",
                                 "misshapen", "missing",    "unexpected"};
  return kNames.at(static_cast<std::size_t>(relation));
}

std::ostream& operator<<(std::ostream& out, Relation relation) { return out << Name(relation); }

TensorDiff Comparison::at(std::string_view name) const {
  for (const TensorDiff& diff : tensors) {
    if (diff.name == name) return diff;
  }
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const TensorDiff& diff : tensors) names.push_back(diff.name);
  throw UsageError(detail::Cat("neither side has a tensor named ", detail::Quoted(name),
                               detail::SuggestNames(name, names)));
}

std::int64_t Comparison::Count(Relation relation) const {
  return std::count_if(tensors.begin(), tensors.end(),
                       [&](const TensorDiff& diff) { return diff.relation == relation; });
}

Comparison Compare(const Checkpoint& actual, const Checkpoint& reference) {
  const detail::DefaultFloatEnvironment environment;
  return detail::ToComparison(detail::CompareTensors(actual, reference));
}

}  // namespace ckptest
