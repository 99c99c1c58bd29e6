#include "measure/comparison.h"

#include <algorithm>
#include <array>
#include <numeric>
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

void Describe(const Tensor& tensor, Side& side) {
  side.dtype = tensor.dtype();
  side.shape = DataOf(tensor).shape;
}

auto FieldsOf(const PairForm& form) {
  const Tolerance& bounds = form.tolerance;
  return std::tie(form.size, form.actual.dtype, form.reference.dtype, form.actual.shape,
                  form.reference.shape, bounds.relerr, bounds.cos, bounds.max_abs, bounds.over,
                  form.span.kind, form.span.axes, form.is_packed);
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

PairPlan PlanOf(const PairForm& form, const CompareOptions& options) {
  const bool may_skip_worst =
      !options.locate_all && form.tolerance.over == Over::kTensor && !form.tolerance.max_abs;
  return {.actual = form.actual.dtype,
          .reference = form.reference.dtype,
          .skip_identical = options.skip_identical,
          .detect_casts = options.detect_casts,
          .skip_casts = options.skip_casts,
          .span = form.SpanValues(),
          .tolerance = form.tolerance,
          .unlocated_size = may_skip_worst ? form.size : 0};
}

void Record(const PairTally& tally, ComparedTensor& result) {
  result.relation = tally.relation();
  result.sums = tally.sums();
  // Codes that a file labels as floats may read as NaN.
  if (result.is_packed() && result.relation == Relation::kIdentical) {
    result.sums = {};
    result.sums.count = result.size();
  }
  if (tally.span_failures().count > 0)
    result.failed_spans = std::make_shared<const SpanFailures>(tally.span_failures());
}

// Integers may have another width, as an index does in I32 and in I64.
bool HasSameCodes(const ComparedTensor& tensor) {
  const auto is_integer = [](const Side& side) {
    return Info(side.dtype).kind == DTypeKind::kInteger;
  };
  return tensor.relation == Relation::kIdentical ||
         (is_integer(tensor.actual()) && is_integer(tensor.reference()) &&
          tensor.sums.max_abs == 0);
}

// Tensors that cannot be measured are the worst; then the largest relerr.
auto Badness(const TensorDiff& diff) {
  return std::tuple(!diff.distance, diff.distance ? diff.distance->relerr : 0, diff.relation);
}

}  // namespace

std::int64_t PairForm::SpanValues() const {
  if (span.kind == Span::kWhole) return 0;
  std::int64_t values = Info(actual.dtype).values_per_element();
  for (std::size_t axis = 0; axis < span.axes; ++axis) values *= actual.shape.rbegin()[axis];
  return values < size ? values : 0;
}

// The tensors of a layer have few forms, and the next layer has them again.
std::shared_ptr<const PairForm> Comparer::SharedForm() {
  constexpr std::size_t kFormsRemembered = 16;
  for (const auto& known : recent_forms_) {
    if (FieldsOf(*known) == FieldsOf(form_)) return known;
  }
  if (recent_forms_.size() == kFormsRemembered) recent_forms_.pop_back();
  return *recent_forms_.insert(recent_forms_.begin(), std::make_shared<const PairForm>(form_));
}

// A tensor that is made on demand is not made just to say what type it has.
ComparedTensor Comparer::OnOneSideOnly(const CheckpointEntry& entry, Relation relation) {
  form_ = {};
  if (!entry.make)
    Describe(entry.Resolve(), relation == Relation::kMissing ? form_.reference : form_.actual);
  return {entry.name, relation, {}, SharedForm(), {}, {}};
}

Comparer::Comparer(const Checkpoint& actual, Checkpoint reference, CompareOptions options)
    : actual_(actual), reference_(std::move(reference)), options_(std::move(options)) {
  RequireTensors(actual, "the comparison");
  RequireTensors(reference_, "the comparison");
  const std::vector<CheckpointEntry>& left = DataOf(actual).entries;
  const std::vector<CheckpointEntry>& right = DataOf(reference_).entries;
  pairings_.reserve(left.size());
  small_.Reserve(std::min(left.size(), right.size()));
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
  Describe(actual, form_.actual);
  Describe(reference, form_.reference);
  const bool is_misshapen =
      form_.actual.shape != form_.reference.shape || actual.size() != reference.size();
  form_.size = is_misshapen ? 0 : actual.size();
  form_.tolerance = {};
  form_.span = {};
  form_.is_packed = false;
  if (options_.tolerance_for && !is_misshapen) {
    std::optional<Over>& over = form_.tolerance.over;
    form_.tolerance = ChooseTolerance(options_.tolerance_for, result.name, actual);
    form_.is_packed = IsPackedData(actual_, result.name, actual) ||
                      IsPackedData(reference_, result.name, reference);
    if (form_.is_packed) over = Over::kTensor;
    form_.span = SpanOf(over, result.name, actual, reference);
    if (!over) over = form_.span.kind == Span::kWhole ? Over::kTensor : Over::kMatrix;
  }
  result.form = SharedForm();
  if (is_misshapen) {
    result.relation = Relation::kShapeMismatch;
    return;
  }
  const bool is_held = !DataOf(actual).made_on_demand && !DataOf(reference).made_on_demand;
  if (is_held && !jobs.is_shared && !options_.detect_trips &&
      small_.TryAdd(actual, reference, pairing.result))
    return;
  PairPlan plan = PlanOf(form_, options_);
  if (plan.span == 0) plan.order = StorageOrder::SharedBy(actual, reference);
  std::vector<Tensor> inputs = {plan.order ? plan.order->Of(actual) : actual,
                                plan.order ? plan.order->Of(reference) : reference};
  if (options_.detect_trips) {
    jobs.Add(inputs, TripCheck(plan.actual, plan.reference),
             [&result](const TripCheck& trip) { result.rounded_through = trip.through(); });
  }
  jobs.Add(std::move(inputs), PairTally(plan),
           [&result](const PairTally& tally) { Record(tally, result); });
}

std::vector<ComparedTensor> Comparer::Take() {
  small_.Read([&](std::size_t index, const Chunk& chunk) {
    PairTally tally(PlanOf(*results_[index].form, options_));
    tally.Absorb(chunk);
    Record(tally, results_[index]);
  });
  return std::move(results_);
}

std::vector<ComparedTensor> CompareTensors(const Checkpoint& actual, const Checkpoint& reference,
                                           const CompareOptions& options) {
  Comparer comparer(actual, reference, options);
  ScanCheckpoint(actual, [&](const PassEntry& entry, Jobs& jobs) { comparer.Plan(entry, jobs); });
  return comparer.Take();
}

bool ExceedsTolerance(const ComparedTensor& tensor) {
  if (tensor.is_packed()) return !HasSameCodes(tensor);
  if (tensor.tolerance().over == Over::kAll) return false;
  if (tensor.form->SpanValues() > 0) return tensor.failed_spans != nullptr;
  return !IsWithin(tensor.sums.distance(), tensor.tolerance());
}

PairSums PooledSums(const std::vector<ComparedTensor>& tensors) {
  PairSums pooled;
  for (const ComparedTensor& tensor : tensors) {
    if (tensor.comparable() && !tensor.is_packed()) pooled.Merge(tensor.sums);
  }
  return pooled;
}

Comparison ToComparison(const std::vector<ComparedTensor>& tensors) {
  std::vector<TensorDiff> by_name;
  for (const ComparedTensor& tensor : tensors) {
    by_name.push_back({tensor.name, tensor.relation, std::nullopt});
    if (tensor.comparable()) by_name.back().distance = tensor.sums.distance();
  }
  std::vector<std::uint32_t> worst_first(tensors.size());
  std::iota(worst_first.begin(), worst_first.end(), 0);
  std::ranges::stable_sort(worst_first, std::greater(),
                           [&](std::uint32_t i) { return Badness(by_name[i]); });
  Comparison comparison;
  comparison._.positions_by_name.resize(tensors.size());
  for (const std::uint32_t index : worst_first) {
    comparison._.positions_by_name[index] = comparison.tensors.size();
    comparison.tensors.push_back(std::move(by_name[index]));
  }
  if (std::ranges::any_of(tensors, &ComparedTensor::comparable))
    comparison.pooled = PooledSums(tensors).distance();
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
  const std::vector<std::uint32_t>& positions_by_name = _.positions_by_name;
  // By hand, since the standard searches demand an order that a caller may have undone.
  for (std::size_t low = 0, high = positions_by_name.size(); low < high;) {
    const std::size_t middle = std::midpoint(low, high);
    if (positions_by_name[middle] >= tensors.size()) break;
    const TensorDiff& diff = tensors[positions_by_name[middle]];
    if (diff.name == name) return diff;
    diff.name < name ? low = middle + 1 : high = middle;
  }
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
