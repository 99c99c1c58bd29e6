#include "ckptest/matchers/health.h"

#include "checks/health/check.h"
#include "verdict_matcher.h"

namespace ckptest {

CheckpointMatcher LooksHealthy() { return detail::MatcherOf(detail::HealthCheck()); }

}  // namespace ckptest
