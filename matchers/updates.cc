#include "ckptest/matchers/updates.h"

#include <cmath>
#include <string>
#include <utility>

#include "checks/comparison/check.h"
#include "checks/updates/linearity.h"
#include "checks/updates/update.h"
#include "measure/spectrum/stable_rank.h"
#include "text/text.h"
#include "verdict_matcher.h"

namespace ckptest {
namespace detail {
namespace {

Verdict JudgeStableRank(const Tensor& matrix, const ::testing::Matcher<double>& matcher) {
  const StableRankResult result = MeasureStableRank(matrix);
  if (!result.rank) return Violated(Cat("which ", result.obstacle, ", and so has no stable rank"));
  ::testing::StringMatchResultListener why;
  const bool holds = matcher.MatchAndExplain(*result.rank, &why);
  const std::string text = Cat("whose stable rank is ", Figure(*result.rank, 7),
                               why.str().empty() ? "" : ", ", why.str());
  return holds ? Holds(text) : Violated(text);
}

}  // namespace
}  // namespace detail

CheckpointMatcher UpdateMatchesReference(Checkpoint before, Checkpoint reference_update,
                                         Tolerance tolerance) {
  return detail::MatcherOf(
      detail::UpdateCheck(std::move(before), std::move(reference_update), tolerance));
}

CheckpointMatcher UpdateMatchesReference(Checkpoint before, Checkpoint reference_update,
                                         ToleranceFor tolerance_for) {
  return detail::MatcherOf(detail::UpdateCheck(std::move(before), std::move(reference_update),
                                               std::move(tolerance_for)));
}

::testing::Matcher<const std::map<double, Checkpoint>&> UpdateScalesLinearly(
    Checkpoint before, double max_relative_change) {
  using namespace detail;
  using Runs = std::map<double, Checkpoint>;
  if (!std::isfinite(max_relative_change) || max_relative_change < 0) {
    throw UsageError(
        Cat("UpdateScalesLinearly: max_relative_change must be a finite number, 0 or "
            "more, not ",
            Exact(max_relative_change)));
  }
  const std::string rest = Cat(
      " from ", ReferenceText(before),
      " in proportion to the learning rate (relative change <= ", Exact(max_relative_change), ")");
  return MakeMatcher<Runs>("moves" + rest, "does not move" + rest,
                           [before = std::move(before), max_relative_change](const Runs& runs) {
                             return JudgeLinearity(runs, before, max_relative_change);
                           });
}

TensorMatcher HasStableRank(::testing::Matcher<double> matcher) {
  const std::string rest = " a stable rank that " + ::testing::DescribeMatcher<double>(matcher);
  return detail::MakeMatcher<Tensor>("has" + rest, "does not have" + rest,
                                     [matcher = std::move(matcher)](const Tensor& matrix) {
                                       return detail::JudgeStableRank(matrix, matcher);
                                     });
}

}  // namespace ckptest
