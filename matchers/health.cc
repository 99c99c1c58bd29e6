#include "ckptest/matchers/health.h"

#include "checks/health/check.h"
#include "verdict_matcher.h"

namespace ckptest {

CheckpointMatcher LooksHealthy() {
  return detail::MakeMatcher<Checkpoint>("looks healthy", "does not look healthy",
                                         detail::JudgeHealth);
}

}  // namespace ckptest
