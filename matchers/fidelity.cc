#include "ckptest/matchers/fidelity.h"

#include <utility>

#include "checks/adapted.h"
#include "checks/fidelity/agreement/check.h"
#include "checks/fidelity/faithful/check.h"
#include "checks/fidelity/rounding/check.h"
#include "verdict_matcher.h"

namespace ckptest {

CheckpointMatcher IsFaithfulTo(Checkpoint source, FidelityOptions options) {
  return detail::MatcherOf(detail::OnSample(
      detail::FaithfulCheck(source, options.slack, std::move(options.ignore)), options.sample));
}

CheckpointMatcher IsRoundedFrom(Checkpoint source, FidelityOptions options) {
  return detail::MatcherOf(detail::OnSample(
      detail::RoundingCheck(source, options.slack, std::move(options.ignore)), options.sample));
}

CheckpointMatcher AgreesWithItsConfig() { return detail::MatcherOf(detail::AgreementCheck()); }

}  // namespace ckptest
