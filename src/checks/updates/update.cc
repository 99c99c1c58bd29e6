#include "checks/updates/update.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "checks/comparison/check.h"
#include "checks/comparison/pair_text.h"
#include "checks/updates/step.h"
#include "measure/bounds.h"
#include "measure/comparison.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Looking for a cause reads a tensor again, so only the worst few get one.
constexpr std::size_t kInvestigatedSteps = 3;
constexpr int kStepListLines = 14;

// All that the explanation of a failure needs.
struct MeasuredUpdate {
  Checkpoint before;
  Checkpoint after;
  Checkpoint step;
  Checkpoint update;
  std::vector<ComparedTensor> tensors;

  TensorStep StepOf(const ComparedTensor& tensor) const {
    return {before.at(tensor.name), after.at(tensor.name), update.at(tensor.name), tensor.sums};
  }
};

using StepList = std::vector<const ComparedTensor*>;

bool ShouldHaveMoved(const PairSums& sums) {
  return sums.finite() && sums.actual_squares == 0 && sums.reference_squares > 0;
}

// Those outside their tolerance, and those that add to the error of a pool that is outside its own.
StepList FailingSteps(const std::vector<ComparedTensor>& tensors) {
  std::vector<bool> in_failing_pool(tensors.size());
  for (const Pool& pool : FailingPools(tensors)) {
    for (const std::size_t member : pool.members) in_failing_pool[member] = true;
  }
  const auto exceeds = [&](const ComparedTensor& tensor) {
    return ExceedsTolerance(tensor) || in_failing_pool[&tensor - tensors.data()];
  };
  // A max_abs as large as the update would otherwise pass an optimizer that did nothing.
  const bool nothing_moved = ShouldHaveMoved(PooledSums(tensors));
  StepList failing;
  for (const ComparedTensor& tensor : tensors) {
    const bool differs = tensor.sums.diff_squares > 0 || !tensor.sums.finite();
    if (differs && (nothing_moved || exceeds(tensor))) failing.push_back(&tensor);
  }
  return failing;
}

double SeverityOfStep(const ComparedTensor* tensor) {
  return Excess(tensor->worst_sums().distance(), tensor->tolerance());
}

std::string LargestErrorText(const Distance& distance) {
  return Cat("largest error ", Figure(distance.max_abs), " beside the reference's largest value ",
             Figure(distance.reference_max_abs));
}

std::string StepFactorText(const StepFactor& fit) {
  const std::string factor =
      std::abs(fit.factor - 1) < 0.05 ? FigureBeside(fit.factor, 1) : Figure(fit.factor);
  const char* suspect = fit.factor > 0                    ? "a wrong learning rate"
                        : std::abs(fit.factor + 1) < 0.01 ? "the wrong sign"
                                                          : "the wrong sign and learning rate";
  return Cat("the step is the reference times ", factor, " (", suspect, "?)");
}

class UpdateExplanation {
 public:
  explicit UpdateExplanation(const MeasuredUpdate& measured) : measured_(measured) {
    for (const ComparedTensor* tensor : FailingSteps(measured.tensors)) {
      (ShouldHaveMoved(tensor->sums) ? unmoved_ : moved_).push_back(tensor);
    }
  }

  std::string Text() {
    const PairSums pooled = PooledSums(measured_.tensors);
    std::string text = Where(Voice::kCpp) +
                       FailureHeadline(unmoved_.size() + moved_.size(), measured_.tensors.size());
    if (ShouldHaveMoved(pooled)) text += ", and nothing moved at all";
    if (pooled.finite() && (measured_.tensors.size() > 1 || moved_.empty())) {
      text += Line(Cat("the whole step: ", DistanceText(pooled.distance()), ", ",
                       LargestErrorText(pooled.distance())));
    }
    text += UnmovedLines();
    InvestigateWorst();
    text += CommonFactorLine();
    text += MovedLines();
    if (!caveat_.empty()) text += Line(caveat_);
    for (const DType dtype : rounding_dtypes_) {
      text += Line(Cat("to allow for rounding, use the reference (before + update).Cast(DType::k",
                       Name(dtype), ") - before"));
    }
    return text;
  }

 private:
  std::string UnmovedLines() {
    std::vector<std::string> names;
    for (const ComparedTensor* tensor : unmoved_) names.push_back(tensor->name);
    std::string text = ListNames("did not move", names);

    std::stable_sort(unmoved_.begin(), unmoved_.end(), [](const auto* left, const auto* right) {
      return left->sums.reference_max_abs > right->sums.reference_max_abs;
    });
    for (std::size_t i = 0; i < std::min(unmoved_.size(), kInvestigatedSteps); ++i) {
      const TensorStep step = measured_.StepOf(*unmoved_[i]);
      if (!IsLostInRounding(step)) continue;
      rounding_dtypes_.insert(step.after.dtype());
      text += Line(Cat("rounding to ", Name(step.after.dtype()), " alone explains ",
                       NameText(unmoved_[i]->name), ": its update is too small to be stored"),
                   2);
    }
    return text;
  }

  // What it finds there decides whether a factor is blamed anywhere.
  void InvestigateWorst() {
    if (moved_.empty()) return;
    const ComparedTensor& worst = **std::ranges::max_element(moved_, {}, SeverityOfStep);
    const TensorStep step = measured_.StepOf(worst);
    if (const auto& notes = DataOf(step.update).update_notes) caveat_ = notes->caveat;
    has_wrong_setting_ = worst.sums.finite() && FindSettingMistake(step);
  }

  // One factor that fits each of several tensors is said once.
  std::string CommonFactorLine() {
    if (moved_.size() < 2 || has_wrong_setting_) return "";
    PairSums pooled;
    for (const ComparedTensor* tensor : moved_) pooled.Merge(tensor->sums);
    const std::optional<StepFactor> common = FitStepFactor(pooled);
    has_common_factor_ =
        common && std::all_of(moved_.begin(), moved_.end(), [&](const auto* tensor) {
          const auto own = static_cast<double>(tensor->sums.dot / tensor->sums.reference_squares);
          return std::abs(own - common->factor) <=
                 0.05 * std::min(std::abs(common->factor), std::abs(common->factor - 1));
        });
    return has_common_factor_ ? Line(Cat("likely cause, for all below: ", StepFactorText(*common)))
                              : "";
  }

  std::string MovedLines() {
    std::vector<Finding> findings;
    findings.reserve(moved_.size());
    for (const ComparedTensor* tensor : moved_) {
      findings.push_back({tensor->name,
                          Cat(ShapeText(tensor->actual().shape), ' ', DifferenceText(*tensor)),
                          SeverityOfStep(tensor)});
    }
    return ListFindings(findings, {.max_lines = kStepListLines, .elaborate = [&](std::size_t i) {
                                     return DetailsOf(*moved_[i]);
                                   }});
  }

  std::vector<std::string> DetailsOf(const ComparedTensor& tensor) {
    if (!tensor.sums.finite()) return {};
    std::vector<std::string> lines = {LargestErrorText(tensor.worst_sums().distance())};
    if (std::string advice = ToleranceAdvice(tensor, Voice::kCpp); !advice.empty()) {
      lines.push_back(std::move(advice));
    }
    if (has_common_factor_) return lines;
    if (std::string cause = StepCauseText(tensor); !cause.empty())
      lines.push_back(std::move(cause));
    return lines;
  }

  // Empty if none is found.
  std::string StepCauseText(const ComparedTensor& tensor) {
    const bool is_unasked = tensor.sums.reference_squares == 0;
    constexpr const char* kUnasked = "it moved, though its reference update is zero";
    if (investigated_++ >= kInvestigatedSteps) {
      if (is_unasked) return kUnasked;
      const std::optional<StepFactor> fit = FitStepFactor(tensor.sums);
      return fit && !has_wrong_setting_ ? "likely cause: " + StepFactorText(*fit) : "";
    }
    const TensorStep step = measured_.StepOf(tensor);
    const StepRounding rounding = MeasureStepRounding(step, tensor.tolerance());
    if (rounding.share >= StepRounding::kMost) return RoundingText(rounding, step.after.dtype());
    if (const auto mistake = FindSettingMistake(step)) return "likely cause: " + *mistake;
    if (is_unasked) return kUnasked;
    if (const auto fit = MeasureStepFactor(step)) {
      return Cat("likely cause: ", StepFactorText(*fit), ", up to relerr ", Figure(fit->relerr));
    }
    if (rounding.share == StepRounding::kSimilar) return RoundingText(rounding, step.after.dtype());
    return CauseText({step.after - step.before, step.update, tensor.sums, measured_.step,
                      measured_.update, tensor.name});
  }

  std::string RoundingText(const StepRounding& rounding, DType dtype) {
    if (rounding.share == StepRounding::kSimilar) {
      return Cat("the error is of the size of a few roundings to ", Name(dtype),
                 "; one alone gives relerr ", Figure(rounding.relerr));
    }
    rounding_dtypes_.insert(dtype);
    return Cat("rounding to ", Name(dtype),
               rounding.share == StepRounding::kAll ? " alone explains" : " explains most of",
               " the error; against the rounded reference, relerr is ", Figure(rounding.relerr));
  }

  const MeasuredUpdate& measured_;
  StepList unmoved_;
  StepList moved_;
  bool has_wrong_setting_ = false;
  bool has_common_factor_ = false;
  std::string_view caveat_;
  std::size_t investigated_ = 0;
  std::set<DType> rounding_dtypes_;
};

// The shape of a tensor that a callback makes is known only once it has been made.
void RequireComparableSteps(const std::vector<ComparedTensor>& tensors) {
  std::vector<Finding> clashes;
  for (const ComparedTensor& tensor : tensors) {
    if (!tensor.comparable())
      clashes.push_back({tensor.name, ShapesText(tensor.reference(), tensor.actual())});
  }
  if (clashes.empty()) return;
  throw UsageError("UpdateMatchesReference needs an update with the shapes of the weights" +
                   ListFindings(clashes));
}

Verdict VerdictOnUpdate(const std::shared_ptr<const MeasuredUpdate>& measured) {
  RequireComparableSteps(measured->tensors);
  const PairSums pooled = PooledSums(measured->tensors);
  if (pooled.count == 0) throw UsageError("UpdateMatchesReference: the checkpoints have no values");

  if (!FailingSteps(measured->tensors).empty()) {
    return {false, [measured](Voice) { return UpdateExplanation(*measured).Text(); }};
  }
  const bool both_zero = pooled.reference_squares == 0 && pooled.actual_squares == 0;
  return Holds(
      Cat("whose step over ", Count(std::ssize(measured->tensors), "tensor"),
          both_zero ? " is zero, like the reference" : " has " + DistanceText(pooled.distance())));
}

Checkpoint StepToJudge(const Checkpoint& after, const Checkpoint& before,
                       const Checkpoint& update) {
  Checkpoint step = StepBetween("UpdateMatchesReference", before, {"the subject", after});
  // This view is made only for its check of the names and shapes.
  StepBetween("UpdateMatchesReference", before, {"reference_update", update});
  return step;
}

class UpdateInspection final : public Inspection {
 public:
  // `tolerance_for` is given the subject and a name.
  using ToleranceIn = std::function<Tolerance(const Checkpoint&, const std::string&)>;

  UpdateInspection(const Checkpoint& after, const Checkpoint& before, const Checkpoint& update,
                   const ToleranceIn& tolerance_for)
      : measured_{before, after, StepToJudge(after, before, update), update, {}},
        comparer_(measured_.step, update,
                  {.tolerance_for = [=](const std::string& name,
                                        const Tensor&) { return tolerance_for(after, name); },
                   .detect_casts = false}) {}

  // The step has the subject's names, and the pass reads what it is computed from only once.
  void Plan(const PassEntry& entry, Jobs& jobs) override {
    comparer_.Plan({DataOf(measured_.step).entries[entry.index()], entry.index()}, jobs);
  }

  Verdict Conclude() override {
    measured_.tensors = comparer_.Take();
    return VerdictOnUpdate(std::make_shared<const MeasuredUpdate>(std::move(measured_)));
  }

 private:
  MeasuredUpdate measured_;
  Comparer comparer_;
};

Check UpdateWithin(Checkpoint before, Checkpoint update,
                   UpdateInspection::ToleranceIn tolerance_for, std::string_view bounds) {
  const std::string rest =
      Cat(" from ", ReferenceText(before), " by the reference update (", bounds, ")");
  return {
      "UpdateMatchesReference", "differs" + rest, "does not differ" + rest,
      Starting<UpdateInspection>(std::move(before), std::move(update), std::move(tolerance_for))};
}

}  // namespace

Check UpdateCheck(Checkpoint before, Checkpoint update, const Tolerance& tolerance) {
  Validate(tolerance);
  return UpdateWithin(
      std::move(before), std::move(update),
      [tolerance](const Checkpoint&, const std::string&) { return tolerance; },
      ToleranceText(tolerance));
}

Check UpdateCheck(Checkpoint before, Checkpoint update, ToleranceFor tolerance_for) {
  if (!tolerance_for) throw UsageError("UpdateMatchesReference needs a tolerance");
  const auto in_subject = [tolerance_for = std::move(tolerance_for)](const Checkpoint& after,
                                                                     const std::string& name) {
    return tolerance_for(name, after.at(name));
  };
  return UpdateWithin(std::move(before), std::move(update), in_subject,
                      "each tensor within its own tolerance");
}

}  // namespace ckptest::detail
