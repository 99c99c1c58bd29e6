#include "checks/trace/check.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "checks/comparison/check.h"
#include "checks/trace/divergence.h"
#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "tensor/formula.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Masks are made of a type's lowest value, or of -1e9, as often as of -inf. Beside any of them no
// error would count.
constexpr double kLeastMask = 65504;

bool IsLowestOfAType(double value) {
  return value == -HUGE_VAL || value == -kLeastMask || value == -0x1.FEp127 ||
         value == std::numeric_limits<float>::lowest() ||
         value == std::numeric_limits<double>::lowest();
}

bool IsMask(double left, double right) {
  return left == right ? std::abs(left) >= kLeastMask
                       : IsLowestOfAType(left) && IsLowestOfAType(right);
}

bool MayHaveMasks(const ComparedTensor& tensor) {
  // Through a double, large integers that differ could come out equal.
  const auto is_float = [](const Side& side) { return Info(side.dtype).kind == DTypeKind::kFloat; };
  return tensor.comparable() && !tensor.is_packed() && is_float(tensor.actual()) &&
         is_float(tensor.reference()) &&
         (tensor.sums.reference_nonfinite > 0 || tensor.sums.reference_max_abs >= kLeastMask);
}

Tensor Unmasked(const Tensor& side, const Tensor& other) {
  return Elementwise({side, other}, [](std::span<const double* const> in, std::span<double> out) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = IsMask(in[0][i], in[1][i]) ? 0 : in[0][i];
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
    actual = actual.With(tensor.name, Unmasked(ours, theirs));
    reference = reference.With(tensor.name, Unmasked(theirs, ours));
    ComparedTensor again =
        CompareTensors(Checkpoint({{"", actual.at(tensor.name)}}),
                       Checkpoint({{"", reference.at(tensor.name)}}),
                       {.tolerance_for = ForEveryTensor(tensor.tolerance()), .detect_casts = false})
            .front();
    tensor.sums = again.sums;
    tensor.failed_spans = std::move(again.failed_spans);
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
