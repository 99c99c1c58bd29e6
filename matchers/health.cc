#include "ckptest/matchers/health.h"

#include "report/health.h"
#include "verdict_matcher.h"

namespace ckptest {

CheckpointMatcher LooksHealthy() {
  return detail::MakeMatcher<Checkpoint>("looks healthy", "does not look healthy",
                                         detail::JudgeHealth);
}

}  // namespace ckptest
