#include "ckptest/matchers/comparison.h"

#include <utility>

#include "checks/comparison/check.h"
#include "checks/values/check.h"
#include "checks/values/closeness.h"
#include "dtypes/type_text.h"
#include "measure/bounds.h"
#include "text/text.h"
#include "verdict_matcher.h"

namespace ckptest {

using detail::Cat;
using detail::Demand;

namespace {

std::string TargetText(const Checkpoint& reference) { return detail::ReferenceText(reference); }

std::string TargetText(const Tensor& reference) {
  return Cat("the ", detail::TypeText(reference.dtype(), reference.shape()), " reference");
}

// `relation` completes "is ..." and "is not ...".
template <class Subject>
::testing::Matcher<const Subject&> ComparingMatcher(Demand demand, const char* relation,
                                                    Subject reference,
                                                    ToleranceFor tolerance_for = {},
                                                    const std::string& bounds = "") {
  const std::string claim =
      Cat(relation, ' ', TargetText(reference), bounds.empty() ? "" : Cat(" (", bounds, ")"));
  return detail::MakeMatcher<Subject>(
      "is " + claim, "is not " + claim,
      [demand, reference, tolerance_for = std::move(tolerance_for)](const Subject& actual) {
        return detail::JudgeComparison(demand, actual, reference, tolerance_for);
      });
}

}  // namespace

TensorMatcher TensorNear(Tensor reference, Tolerance tolerance) {
  tolerance.over = detail::ResolveOver(tolerance, reference.shape());
  const bool in_parts = tolerance.over == Over::kRow || tolerance.over == Over::kMatrix;
  return ComparingMatcher(
      Demand::kNear, "near", std::move(reference), detail::ForEveryTensor(tolerance),
      in_parts ? detail::ToleranceText(tolerance) : detail::BoundsText(tolerance));
}

TensorMatcher TensorNear(Tensor reference, ToleranceFor tolerance_for) {
  return ComparingMatcher(Demand::kNear, "near", std::move(reference), std::move(tolerance_for));
}

TensorMatcher TensorNear(Tensor reference, double relerr, double cos) {
  if (relerr > cos) {
    throw UsageError(Cat("TensorNear(reference, ", detail::Exact(relerr), ", ", detail::Exact(cos),
                         ") looks swapped: relerr comes first, then cos. If it is meant, write "
                         "{.relerr = ",
                         detail::Exact(relerr), ", .cos = ", detail::Exact(cos), "}"));
  }
  return TensorNear(std::move(reference), {.relerr = relerr, .cos = cos});
}

TensorMatcher TensorClose(Tensor reference, Closeness closeness) {
  detail::Validate(closeness);
  const std::string claim = Cat("close to ", TargetText(reference), " in every element");
  return detail::MakeMatcher<Tensor>("is " + claim, "is not " + claim,
                                     [reference, closeness](const Tensor& actual) {
                                       return detail::JudgeClose(actual, reference, closeness);
                                     });
}

CheckpointMatcher CheckpointNear(Checkpoint reference, Tolerance tolerance) {
  return ComparingMatcher(Demand::kNear, "near", std::move(reference),
                          detail::ForEveryTensor(tolerance), detail::ToleranceText(tolerance));
}

CheckpointMatcher CheckpointNear(Checkpoint reference, ToleranceFor tolerance_for) {
  return ComparingMatcher(Demand::kNear, "near", std::move(reference), std::move(tolerance_for),
                          "each tensor within its own tolerance");
}

CheckpointMatcher IdenticalTo(Checkpoint reference) {
  return ComparingMatcher(Demand::kIdentical, "identical to", std::move(reference));
}

TensorMatcher IdenticalTo(Tensor reference) {
  return ComparingMatcher(Demand::kIdentical, "identical to", std::move(reference));
}

CheckpointMatcher CastEqualTo(Checkpoint reference) {
  return ComparingMatcher(Demand::kCastEqual, "cast-equal to", std::move(reference));
}

TensorMatcher CastEqualTo(Tensor reference) {
  return ComparingMatcher(Demand::kCastEqual, "cast-equal to", std::move(reference));
}

CheckpointMatcher ChangedFrom(Checkpoint reference) {
  return ComparingMatcher(Demand::kChanged, "changed in every tensor from", std::move(reference));
}

TensorMatcher ChangedFrom(Tensor reference) {
  return ComparingMatcher(Demand::kChanged, "changed from", std::move(reference));
}

}  // namespace ckptest
