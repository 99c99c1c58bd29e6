#include "ckptest/matchers/comparison.h"

#include <utility>

#include "checks/comparison/check.h"
#include "checks/comparison/pair_text.h"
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

CheckpointMatcher ComparingMatcher(Demand demand, Checkpoint reference,
                                   ToleranceFor tolerance_for = {}, std::string_view bounds = {}) {
  return detail::MatcherOf(
      detail::ComparisonCheck(demand, std::move(reference), std::move(tolerance_for), bounds));
}

TensorMatcher ComparingMatcher(Demand demand, Tensor reference, ToleranceFor tolerance_for = {},
                               std::string_view bounds = {}) {
  const detail::Check words = detail::TensorComparisonWords(demand, reference, bounds);
  return detail::MakeMatcher<Tensor>(
      words.description, words.negation,
      [demand, reference = std::move(reference),
       tolerance_for = std::move(tolerance_for)](const Tensor& actual) {
        return detail::JudgeComparison(demand, actual, reference, tolerance_for);
      });
}

}  // namespace

TensorMatcher TensorNear(Tensor reference, Tolerance tolerance) {
  const detail::Span span = detail::SpanOf(tolerance.over, "", reference, reference);
  const std::string each =
      span.kind == detail::Span::kWhole ? "" : Cat("each ", detail::SpanNoun(span), ": ");
  return ComparingMatcher(Demand::kNear, std::move(reference), detail::ForEveryTensor(tolerance),
                          each + detail::BoundsText(tolerance));
}

TensorMatcher TensorNear(Tensor reference, ToleranceFor tolerance_for) {
  return ComparingMatcher(Demand::kNear, std::move(reference), std::move(tolerance_for));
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
  const std::string claim =
      Cat("close to the ", detail::TypeText(reference.dtype(), reference.shape()),
          " reference in every element");
  return detail::MakeMatcher<Tensor>("is " + claim, "is not " + claim,
                                     [reference, closeness](const Tensor& actual) {
                                       return detail::JudgeClose(actual, reference, closeness);
                                     });
}

CheckpointMatcher CheckpointNear(Checkpoint reference, Tolerance tolerance) {
  return ComparingMatcher(Demand::kNear, std::move(reference), detail::ForEveryTensor(tolerance),
                          detail::ToleranceText(tolerance));
}

CheckpointMatcher CheckpointNear(Checkpoint reference, ToleranceFor tolerance_for) {
  return ComparingMatcher(Demand::kNear, std::move(reference), std::move(tolerance_for),
                          "each tensor within its own tolerance");
}

CheckpointMatcher IdenticalTo(Checkpoint reference) {
  return ComparingMatcher(Demand::kIdentical, std::move(reference));
}

TensorMatcher IdenticalTo(Tensor reference) {
  return ComparingMatcher(Demand::kIdentical, std::move(reference));
}

CheckpointMatcher CastEqualTo(Checkpoint reference) {
  return ComparingMatcher(Demand::kCastEqual, std::move(reference));
}

TensorMatcher CastEqualTo(Tensor reference) {
  return ComparingMatcher(Demand::kCastEqual, std::move(reference));
}

CheckpointMatcher ChangedFrom(Checkpoint reference) {
  return ComparingMatcher(Demand::kChanged, std::move(reference));
}

TensorMatcher ChangedFrom(Tensor reference) {
  return ComparingMatcher(Demand::kChanged, std::move(reference));
}

}  // namespace ckptest
