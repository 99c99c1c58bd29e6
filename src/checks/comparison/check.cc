#include "checks/comparison/check.h"

#include <algorithm>
#include <utility>

#include "checks/comparison/failure_text.h"
#include "checks/comparison/pair_text.h"
#include "dtypes/type_text.h"
#include "tensor/data.h"
#include "tensor/extras.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

CompareOptions OptionsFor(Demand demand, const ToleranceFor& tolerance_for, Figures figures) {
  if (demand == Demand::kNear && !tolerance_for) throw UsageError("the ToleranceFor is empty");
  if (figures == Figures::kAll) return {.tolerance_for = tolerance_for};
  return {.tolerance_for = tolerance_for,
          .skip_identical = demand != Demand::kNear,
          .detect_casts = demand != Demand::kNear,
          .skip_casts = demand == Demand::kCastEqual,
          .detect_trips = demand == Demand::kChanged,
          .locate_all = demand != Demand::kNear,
          .skip_extras = demand == Demand::kChanged};
}

Check ComparisonWords(Demand demand, std::string_view changed_from, std::string_view target,
                      std::string_view bounds) {
  // In the order of Demand.
  const std::pair<const char*, std::string_view> words[] = {{"CheckpointNear", "near"},
                                                            {"IdenticalTo", "identical to"},
                                                            {"CastEqualTo", "cast-equal to"},
                                                            {"ChangedFrom", changed_from}};
  const auto [name, relation] = words[static_cast<int>(demand)];
  const std::string claim =
      Cat(relation, ' ', target, bounds.empty() ? "" : Cat(" (", bounds, ")"));
  return {name, "is " + claim, "is not " + claim};
}

JudgedComparison CompareAlone(Demand demand, const Tensor& actual, const Tensor& reference,
                              const ToleranceFor& tolerance_for) {
  const Checkpoint subject = AloneInCheckpoint(actual);
  const Checkpoint other = MakeCheckpoint({{{DataOf(subject).entries[0].name, reference}}});
  return {demand, subject, other,
          CompareTensors(subject, other, OptionsFor(demand, tolerance_for, Figures::kForVerdict))};
}

}  // namespace

Check ComparisonCheck(Demand demand, Checkpoint reference, ToleranceFor tolerance_for,
                      std::string_view bounds) {
  Check check =
      ComparisonWords(demand, "changed in every tensor from", ReferenceText(reference), bounds);
  check.start = Starting<ComparisonInspection>(demand, std::move(reference),
                                               std::move(tolerance_for), Figures::kForVerdict);
  return check;
}

Check TensorComparisonWords(Demand demand, const Tensor& reference, std::string_view bounds) {
  return ComparisonWords(demand, "changed from",
                         Cat("the ", TypeText(reference.dtype(), reference.shape()), " reference"),
                         bounds);
}

Verdict JudgeComparison(Demand demand, const Tensor& actual, const Tensor& reference,
                        const ToleranceFor& tolerance_for) {
  JudgedComparison judged = CompareAlone(demand, actual, reference, tolerance_for);
  if (judged.failing > 0) {
    return Violated(Wording(
        [judged = std::move(judged)](Voice) { return "which fails: " + LoneFailureText(judged); }));
  }
  const ComparedTensor& tensor = judged.tensors[0];
  if (demand == Demand::kChanged && tensor.size() == 0) {
    throw UsageError("ChangedFrom has nothing to check: the tensor is empty");
  }
  if (demand == Demand::kNear) return Holds("with " + DistanceText(tensor.sums.distance()));
  return Holds(Cat("which is ", Name(tensor.relation)));
}

ComparisonInspection::ComparisonInspection(const Checkpoint& actual, Demand demand,
                                           const Checkpoint& reference,
                                           const ToleranceFor& tolerance_for, Figures figures)
    : demand_(demand),
      actual_(actual),
      reference_(reference),
      comparer_(actual, reference, OptionsFor(demand, tolerance_for, figures)) {}

Verdict ComparisonInspection::Conclude() {
  judged_ =
      std::make_shared<const JudgedComparison>(demand_, actual_, reference_, comparer_.Take());
  if (judged_->failing > 0) {
    return {false, [judged = judged_](Voice voice) {
              return Where(voice) + judged->Headline() + ListComparisonFailures(*judged, voice);
            }};
  }
  const auto is_empty = [](const ComparedTensor& tensor) { return tensor.size() == 0; };
  if ((demand_ == Demand::kNear || demand_ == Demand::kChanged) &&
      std::ranges::all_of(judged_->tensors, is_empty)) {
    throw UsageError("the comparison has nothing to check: every tensor is empty");
  }
  return Holds([judged = judged_, extras = ExtrasText()](Voice voice) {
    return Cat(Where(voice), judged->Headline(),
               judged->demand == Demand::kNear ? FurthestText(judged->tensors) : "", extras);
  });
}

std::string ComparisonInspection::ExtrasText() const {
  return UncomparedExtrasText(comparer_.uncompared_extras());
}

std::string FurthestText(const std::vector<ComparedTensor>& tensors) {
  const ComparedTensor* furthest = tensors.data();
  double most = 0;
  for (const ComparedTensor& tensor : tensors) {
    if (const double relerr = tensor.sums.distance().relerr; relerr > most)
      std::tie(furthest, most) = std::pair(&tensor, relerr);
  }
  return Cat("; the furthest, ", NameText(furthest->name), ", has ",
             DistanceText(furthest->sums.distance()));
}

std::string ReferenceText(const Checkpoint& checkpoint) {
  const CheckpointData& data = DataOf(checkpoint);
  if (!data.artifacts.empty()) return PathText(data.artifacts[0]->path);
  return Cat("a checkpoint of ", Count(std::ssize(data.entries), "tensor"));
}

}  // namespace ckptest::detail
