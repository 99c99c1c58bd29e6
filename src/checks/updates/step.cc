#include "checks/updates/step.h"

#include <algorithm>
#include <cmath>

#include "ckptest/summary.h"
#include "dtypes/dtype_table.h"
#include "measure/bounds.h"
#include "measure/comparison.h"
#include "measure/wide_float.h"
#include "tensor/data.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

bool IsStoredAsFloat(const TensorStep& step) {
  return Info(step.after.dtype()).kind == DTypeKind::kFloat;
}

// What `update` becomes once it has been added to the weights, and they have been stored.
Tensor AsStoredStep(const TensorStep& step, const Tensor& update) {
  return (step.before + update).Cast(step.after.dtype()) - step.before;
}

// Whether the error shrinks `times`-fold or more.
bool ShrinksError(WideFloat remaining_squares, const PairSums& sums, double times) {
  return remaining_squares * times * times <= sums.diff_squares;
}

// The least-squares factor, if the two sides are at least this parallel, or opposed.
std::optional<double> BestStepFactor(const PairSums& sums, double min_cos) {
  if (!sums.finite() || sums.diff_squares == 0 || std::abs(sums.distance().cos) < min_cos) {
    return std::nullopt;
  }
  return static_cast<double>(sums.dot / sums.reference_squares);
}

// Decay that is decoupled, or SGD's, adds a multiple of the weights to a step.
std::optional<Variant> WithOtherDecay(const TensorStep& step, const UpdateNotes* notes) {
  const PairSums error = MeasurePair(step.after - step.before - step.update, step.before);
  if (!error.finite() || error.reference_squares == 0) return std::nullopt;
  const auto share = static_cast<double>(error.dot / error.reference_squares);
  if (!(std::abs(share) < 0.5)) return std::nullopt;
  std::string how = Cat("beside the reference, the step has ", Figure(share), " times the weights");
  if (notes != nullptr && notes->linear_decay && notes->lr > 0) {
    const double decay = *notes->linear_decay - share / notes->lr;
    const bool is_none = std::abs(decay) < 0.02 * *notes->linear_decay;
    if (decay < 0 && !is_none) return std::nullopt;
    how = Cat("the step has a weight_decay of ", is_none ? "0" : Figure(decay), ", not ",
              Figure(*notes->linear_decay));
  }
  return Variant{"weight decay alone explains it: " + how, step.update + share * step.before};
}

}  // namespace

Checkpoint StepBetween(std::string_view what, const Checkpoint& before, const NamedOperand& after) {
  RequireTensors(before, what);
  return ZipEach(
      what, {{"before", before}, after},
      [](const std::string&, const std::vector<Tensor>& pair) { return pair[1] - pair[0]; });
}

std::optional<StepFactor> FitStepFactor(const PairSums& sums) {
  const std::optional<double> factor = BestStepFactor(sums, 0.99);
  if (!factor || sums.count < 2) return std::nullopt;  // Any one value is a multiple of any other.
  // The part of the error that lies along the reference is what the factor takes away.
  const WideFloat along = Square(*factor - 1) * sums.reference_squares;
  const WideFloat remaining = std::max<WideFloat>(sums.diff_squares - along, 0);
  if (!ShrinksError(remaining, sums, 4)) return std::nullopt;
  const WideFloat relerr = Sqrt(remaining / sums.reference_squares) / std::abs(*factor);
  return StepFactor{*factor, static_cast<double>(relerr)};
}

std::optional<StepFactor> MeasureStepFactor(const TensorStep& step) {
  if (const auto plain = FitStepFactor(step.sums)) return plain;
  const std::optional<double> factor = BestStepFactor(step.sums, 0.8);
  if (!factor || step.sums.count < 2 || !IsStoredAsFloat(step)) return std::nullopt;
  const PairSums rest =
      MeasurePair(step.after - step.before, AsStoredStep(step, *factor * step.update));
  if (!rest.finite() || !ShrinksError(rest.diff_squares, step.sums, 3) ||
      rest.distance().cos < 0.98) {
    return std::nullopt;
  }
  return StepFactor{*factor, rest.distance().relerr};
}

std::optional<std::string> FindSettingMistake(const TensorStep& step) {
  constexpr std::int64_t kFewestValuesToFit = 4;
  const UpdateNotes* notes = DataOf(step.update).update_notes.get();
  std::vector<Variant> variants =
      notes && notes->variants ? notes->variants() : std::vector<Variant>();
  if (step.sums.count >= kFewestValuesToFit) {
    if (std::optional<Variant> decayed = WithOtherDecay(step, notes))
      variants.push_back(*std::move(decayed));
  }
  // Adam's step count acts almost as a factor does, so only a fit that is as good tells it from a
  // wrong learning rate.
  WideFloat to_beat = step.sums.diff_squares / 16;
  if (step.sums.reference_squares > 0) {
    const auto factor = static_cast<double>(step.sums.dot / step.sums.reference_squares);
    const PairSums scaled = MeasurePair(step.after - step.before, factor * step.update);
    to_beat = std::min(to_beat, 2 * scaled.diff_squares + 1e-12 * step.sums.diff_squares);
  }
  std::optional<std::string> best;
  for (const Variant& variant : variants) {
    const PairSums left = MeasurePair(step.after - step.before, variant.values);
    if (!left.finite() || left.diff_squares >= to_beat) continue;
    to_beat = left.diff_squares / 2;
    best = Cat(variant.mistake, "; allowing for that, relerr is ", Figure(left.distance().relerr));
  }
  return best;
}

StepRounding MeasureStepRounding(const TensorStep& step, const Tolerance& tolerance) {
  if (!IsStoredAsFloat(step)) return {};
  const Tensor rounded = AsStoredStep(step, step.update);
  const ComparedTensor rest =
      CompareTensors(Checkpoint({{"", step.after - step.before}}), Checkpoint({{"", rounded}}),
                     {.tolerance_for = ForEveryTensor(tolerance), .detect_casts = false})
          .front();
  if (!rest.sums.finite()) return {};
  const Distance distance = rest.sums.distance();
  const bool passes = IsWithin(distance, tolerance) && !ExceedsTolerance(rest);
  if (passes && ShrinksError(rest.sums.diff_squares, step.sums, 2)) {
    return {StepRounding::kAll, distance.relerr};
  }
  if (ShrinksError(rest.sums.diff_squares, step.sums, 3))
    return {StepRounding::kMost, distance.relerr};

  // Independent errors add in their squares: this allows for three roundings and a little.
  const PairSums one_rounding = MeasurePair(rounded, step.update);
  if (step.sums.diff_squares > 3.5 * one_rounding.diff_squares) return {};
  return {StepRounding::kSimilar, one_rounding.distance().relerr};
}

bool IsLostInRounding(const TensorStep& step) {
  if (!IsStoredAsFloat(step)) return false;
  const Summary stored = Summarize(AsStoredStep(step, step.update));
  return stored.zeros == stored.count;
}

}  // namespace ckptest::detail
