#include "ckptest/matchers/fidelity.h"

#include "checks/fidelity/agreement/check.h"
#include "verdict_matcher.h"

namespace ckptest {

CheckpointMatcher AgreesWithItsConfig() { return detail::MatcherOf(detail::AgreementCheck()); }

}  // namespace ckptest
