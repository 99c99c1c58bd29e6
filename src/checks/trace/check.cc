#include "checks/trace/check.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "checks/comparison/check.h"
#include "checks/trace/divergence.h"
#include "tensor/data.h"
#include "tensor/formula.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// transformers masks with the lowest float, beside which no error would count.
double LeastMaskOf(const ComparedTensor& tensor) {
  return tensor.reference.dtype == DType::kF16 ? 65504 : 1e30;
}

bool MayHaveMasks(const ComparedTensor& tensor) {
  return tensor.comparable() && !tensor.is_packed &&
         (tensor.sums.reference_nonfinite > 0 ||
          tensor.sums.reference_max_abs >= LeastMaskOf(tensor));
}

Tensor Unmasked(const Tensor& side, const Tensor& other, double least_mask) {
  return Elementwise(
      {side, other}, [least_mask](std::span<const double* const> in, std::span<double> out) {
        for (std::size_t i = 0; i < out.size(); ++i) {
          out[i] = in[0][i] == in[1][i] && std::abs(in[0][i]) >= least_mask ? 0 : in[0][i];
        }
      });
}

class TraceInspection final : public Inspection {
 public:
  TraceInspection(const Checkpoint& actual, const Checkpoint& reference,
                  const ToleranceFor& tolerance_for)
      : comparison_(actual, Demand::kNear, reference, tolerance_for, Figures::kForVerdict) {}

  void Plan(const PassEntry& entry, Jobs& jobs) override { comparison_.Plan(entry, jobs); }

  Verdict Conclude() override {
    comparison_.Conclude();
    const std::shared_ptr<const JudgedComparison> judged = WithoutMasks(comparison_.judged());
    if (judged->failing == 0) {
      return Holds(
          Where(Cat(judged->Headline(), FurthestText(judged->tensors), comparison_.ExtrasText())));
    }
    return Violated([judged](Voice voice) {
      const Divergence divergence(*judged);
      return Cat(Where(voice), divergence.Headline(), divergence.Lines(voice),
                 ListMissingAndUnexpected(judged->Names(), voice));
    });
  }

 private:
  ComparisonInspection comparison_;
};

}  // namespace

ToleranceFor ForActivations(ToleranceFor tolerance_for) {
  if (!tolerance_for) return tolerance_for;
  return [tolerance_for = std::move(tolerance_for)](const std::string& name, const Tensor& actual) {
    Tolerance tolerance = tolerance_for(name, actual);
    tolerance.over = tolerance.over.value_or(Over::kTensor);
    return tolerance;
  };
}

std::shared_ptr<const JudgedComparison> WithoutMasks(
    std::shared_ptr<const JudgedComparison> judged) {
  if (judged->demand != Demand::kNear || std::ranges::none_of(judged->tensors, MayHaveMasks))
    return judged;
  Checkpoint actual = judged->actual;
  Checkpoint reference = judged->reference;
  std::vector<ComparedTensor> tensors = judged->tensors;
  for (ComparedTensor& tensor : tensors) {
    if (!MayHaveMasks(tensor)) continue;
    const Tensor ours = actual.at(tensor.name);
    const Tensor theirs = reference.at(tensor.name);
    actual = actual.With(tensor.name, Unmasked(ours, theirs, LeastMaskOf(tensor)));
    reference = reference.With(tensor.name, Unmasked(theirs, ours, LeastMaskOf(tensor)));
    ComparedTensor again =
        CompareTensors(Checkpoint({{"", actual.at(tensor.name)}}),
                       Checkpoint({{"", reference.at(tensor.name)}}),
                       {.tolerance_for = ForEveryTensor(tensor.tolerance), .detect_casts = false})
            .front();
    tensor.sums = again.sums;
    tensor.spans = std::move(again.spans);
  }
  return std::make_shared<const JudgedComparison>(Demand::kNear, actual, reference,
                                                  std::move(tensors));
}

Check TraceCheck(Checkpoint reference, ToleranceFor tolerance_for, std::string_view bounds) {
  const std::string what = Cat(ReferenceText(reference), " at every step (", bounds, ")");
  return {
      "TraceNear", "is near " + what, "is not near " + what,
      Starting<TraceInspection>(std::move(reference), ForActivations(std::move(tolerance_for)))};
}

}  // namespace ckptest::detail
