#include "ckptest/matchers/scales.h"

#include "checks/scales/check.h"
#include "verdict_matcher.h"

namespace ckptest {

EitherMatcher ScalesFinite() {
  return detail::MatcherOf(detail::ScalesFiniteCheck(),
                           [](const Tensor& tensor) { return detail::JudgeScales(tensor); });
}

EitherMatcher ScalesWithin(double min_abs, double max_abs) {
  const detail::ScaleBounds bounds = {min_abs, max_abs};
  return detail::MatcherOf(detail::ScalesWithinCheck(bounds), [bounds](const Tensor& tensor) {
    return detail::JudgeScales(tensor, bounds);
  });
}

}  // namespace ckptest
