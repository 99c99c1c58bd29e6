#include "ckptest/matchers/lock.h"

#include <utility>

#include "checks/lock/check.h"
#include "verdict_matcher.h"

namespace ckptest {

using detail::MatcherOf;

CheckpointMatcher MatchesLock(Lock lock) { return MatcherOf(detail::LockCheck(std::move(lock))); }

CheckpointMatcher MatchesSchema(Lock lock) {
  return MatcherOf(detail::LockSchemaCheck(std::move(lock)));
}

CheckpointMatcher NearLock(Lock lock, Tolerance tolerance) {
  return MatcherOf(detail::NearLockCheck(std::move(lock), tolerance));
}

CheckpointMatcher NearLock(Lock lock, ToleranceFor tolerance_for) {
  return MatcherOf(detail::NearLockCheck(std::move(lock), std::move(tolerance_for)));
}

}  // namespace ckptest
