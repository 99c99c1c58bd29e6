#include "ckptest/matchers/fidelity.h"

#include <utility>

#include "checks/fidelity/agreement/check.h"
#include "checks/fidelity/faithful/check.h"
#include "checks/fidelity/rounding/check.h"
#include "verdict_matcher.h"

namespace ckptest {

CheckpointMatcher IsFaithfulTo(Checkpoint source, FidelityOptions options) {
  return detail::MatcherOf(detail::FaithfulCheck(source, options.slack, std::move(options.ignore)));
}

CheckpointMatcher IsRoundedFrom(Checkpoint source, FidelityOptions options) {
  return detail::MatcherOf(detail::RoundingCheck(source, options.slack, std::move(options.ignore)));
}

CheckpointMatcher AgreesWithItsConfig() { return detail::MatcherOf(detail::AgreementCheck()); }

}  // namespace ckptest
