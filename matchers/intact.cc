#include "ckptest/matchers/intact.h"

#include "report/intact.h"
#include "verdict_matcher.h"

namespace ckptest {

CheckpointMatcher IsIntact() {
  return detail::MakeMatcher<Checkpoint>("is intact", "is not intact", detail::JudgeIntact);
}

}  // namespace ckptest
