#include "ckptest/matchers/scales.h"

#include <algorithm>
#include <string>

#include "checks/scales/check.h"
#include "text/text.h"
#include "verdict_matcher.h"

namespace ckptest {

EitherMatcher ScalesFinite() {
  return detail::MakeEitherMatcher(
      "has only finite scales", "has a non-finite scale",
      [](const auto& subject) { return detail::JudgeScales(subject); });
}

EitherMatcher ScalesWithin(double min_abs, double max_abs) {
  const std::string range = detail::Exact(min_abs) + " to " + detail::Exact(max_abs);
  if (!(min_abs >= 0 && min_abs <= max_abs)) {
    throw UsageError("ScalesWithin takes magnitudes, the smaller first, and was given " + range);
  }
  // An infinite bound still admits no infinite scale.
  const detail::ScaleBounds bounds{min_abs, std::min(max_abs, detail::ScaleBounds{}.max_abs)};
  return detail::MakeEitherMatcher(
      "has only scales that are zero or of magnitude " + range,
      "has a scale that is neither zero nor of magnitude " + range,
      [bounds](const auto& subject) { return detail::JudgeScales(subject, bounds); });
}

}  // namespace ckptest
