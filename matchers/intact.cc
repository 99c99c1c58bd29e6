#include "ckptest/matchers/intact.h"

#include "checks/intact/check.h"
#include "verdict_matcher.h"

namespace ckptest {

CheckpointMatcher IsIntact() { return detail::MatcherOf(detail::IntactCheck()); }

}  // namespace ckptest
