#include "ckptest/matchers/fidelity.h"

#include <utility>

#include "checks/fidelity/rounding/check.h"
#include "verdict_matcher.h"

namespace ckptest {

CheckpointMatcher IsRoundedFrom(Checkpoint source, FidelityOptions options) {
  return detail::MatcherOf(detail::RoundingCheck(source, options.slack, std::move(options.ignore)));
}

}  // namespace ckptest
