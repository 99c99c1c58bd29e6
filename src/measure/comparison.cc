#include "measure/comparison.h"

#include <algorithm>
#include <array>
#include <map>
#include <ostream>
#include <tuple>
#include <utility>

#include "dtypes/dtype_table.h"
#include "measure/bounds.h"
#include "measure/pair_tally.h"
#include "tensor/data.h"
#include "tensor/scan.h"
#include "text/errors.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

// Either may be null.
using EntryPair = std::pair<const CheckpointEntry*, const CheckpointEntry*>;

std::vector<EntryPair> PairByName(const Checkpoint& actual, const Checkpoint& reference) {
  const std::vector<CheckpointEntry>& left = DataOf(actual).entries;
  const std::vector<CheckpointEntry>& right = DataOf(reference).entries;
  std::vector<EntryPair> pairs;
  auto a = left.begin();
  auto r = right.begin();
  while (a != left.end() || r != right.end()) {
    const int order = a == left.end() ? 1 : r == right.end() ? -1 : a->name.compare(r->name);
    pairs.emplace_back(order <= 0 ? &*a++ : nullptr, order >= 0 ? &*r++ : nullptr);
  }
  if (pairs.size() == left.size() + right.size()) {
    ThrowUsageError([&](Voice voice) {
      return "nothing can be compared: " + NoCommonName(actual.names(), reference.names(), voice);
    });
  }
  return pairs;
}

Side SideOf(const Tensor& tensor) { return {tensor.dtype(), tensor.shape()}; }

// The values in one row or matrix, or 0 if the tensor is judged whole.
std::int64_t SpanValues(const ComparedTensor& tensor) {
  const Shape& shape = tensor.actual.shape;
  const std::size_t axes = tensor.tolerance.over == Over::kRow      ? 1
                           : tensor.tolerance.over == Over::kMatrix ? 2
                                                                    : shape.size();
  if (axes >= shape.size()) return 0;
  std::int64_t span = Info(tensor.actual.dtype).values_per_element();
  for (std::size_t axis = shape.size() - axes; axis < shape.size(); ++axis) span *= shape[axis];
  return span < tensor.size ? span : 0;
}

Tolerance ChooseTolerance(const ToleranceFor& tolerance_for, const std::string& name,
                          const Tensor& actual) {
  Tolerance tolerance = tolerance_for(name, actual);
  try {
    Validate(tolerance);
  } catch (const UsageError& error) {
    throw UsageError(Cat("for ", Quoted(name), ", ", error.what()));
  }
  tolerance.over = ResolveOver(tolerance, DataOf(actual).shape);
  return tolerance;
}

// Fills in all that needs no read, and gives the job that measures the rest.
std::optional<ScanJob<PairTally>> PlanComparison(const EntryPair& entries,
                                                 const CompareOptions& options,
                                                 ComparedTensor& result) {
  if (entries.first == nullptr || entries.second == nullptr) {
    const bool is_missing = entries.first == nullptr;
    const CheckpointEntry& entry = is_missing ? *entries.second : *entries.first;
    result.name = entry.name;
    result.relation = is_missing ? Relation::kMissing : Relation::kUnexpected;
    if (!entry.make) (is_missing ? result.reference : result.actual) = SideOf(entry.tensor);
    return std::nullopt;
  }
  const Tensor actual = entries.first->Resolve();
  const Tensor reference = entries.second->Resolve();
  result.name = entries.first->name;
  result.actual = SideOf(actual);
  result.reference = SideOf(reference);
  if (result.actual.shape != result.reference.shape || actual.size() != reference.size()) {
    result.relation = Relation::kShapeMismatch;
    return std::nullopt;
  }
  result.size = actual.size();
  if (options.tolerance_for) {
    result.tolerance = ChooseTolerance(options.tolerance_for, result.name, actual);
  }
  PairPlan plan = {actual.dtype(),       reference.dtype(),  options.skip_identical,
                   options.detect_casts, SpanValues(result), result.tolerance};
  if (plan.span == 0) plan.order = StorageOrder::SharedBy(actual, reference);
  if (!plan.order) return ScanJob<PairTally>{{actual, reference}, PairTally(plan)};
  return ScanJob<PairTally>{{plan.order->Of(actual), plan.order->Of(reference)}, PairTally(plan)};
}

// Tensors that cannot be measured are the worst; then the largest relerr.
auto Badness(const TensorDiff& diff) {
  return std::tuple(!diff.distance, diff.distance ? diff.distance->relerr : 0, diff.relation);
}

}  // namespace

std::vector<ComparedTensor> CompareTensors(const Checkpoint& actual, const Checkpoint& reference,
                                           const CompareOptions& options) {
  RequireTensors(actual, "the comparison");
  RequireTensors(reference, "the comparison");
  const std::vector<EntryPair> pairs = PairByName(actual, reference);
  std::vector<ComparedTensor> results(pairs.size());
  Scan<PairTally>(
      pairs.size(), [&](std::size_t i) { return PlanComparison(pairs[i], options, results[i]); },
      [&](std::size_t i, const PairTally& tally) {
        results[i].relation = tally.relation();
        results[i].sums = tally.sums();
        results[i].spans = tally.span_failures();
      });
  return results;
}

bool ExceedsTolerance(const ComparedTensor& tensor) {
  if (tensor.tolerance.over == Over::kAll) return false;
  if (tensor.spans.spans > 0) return tensor.spans.count > 0;
  return !IsWithin(tensor.sums.distance(), tensor.tolerance);
}

std::vector<Pool> FailingPools(const std::vector<ComparedTensor>& tensors) {
  using Bound = std::optional<double>;
  std::map<std::tuple<Bound, Bound, Bound>, Pool> pools;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Tolerance& tolerance = tensors[i].tolerance;
    if (!tensors[i].comparable() || tolerance.over != Over::kAll) continue;
    Pool& pool = pools[{tolerance.relerr, tolerance.cos, tolerance.max_abs}];
    pool.tolerance = tolerance;
    pool.sums.Merge(tensors[i].sums);
    pool.members.push_back(i);
  }
  std::vector<Pool> failing;
  for (auto& [bounds, pool] : pools) {
    if (!IsWithin(pool.sums.distance(), pool.tolerance)) failing.push_back(std::move(pool));
  }
  return failing;
}

Comparison ToComparison(const std::vector<ComparedTensor>& tensors) {
  Comparison comparison;
  PairSums pooled;
  for (const ComparedTensor& tensor : tensors) {
    comparison.tensors.push_back({tensor.name, tensor.relation, std::nullopt});
    if (!tensor.comparable()) continue;
    comparison.tensors.back().distance = tensor.sums.distance();
    pooled.Merge(tensor.sums);
    comparison.pooled = pooled.distance();
  }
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
  return detail::ToComparison(detail::CompareTensors(actual, reference));
}

}  // namespace ckptest
