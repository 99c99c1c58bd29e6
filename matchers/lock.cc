#include "ckptest/matchers/lock.h"

#include <string>
#include <utility>

#include "checks/comparison/check.h"
#include "checks/lock/check.h"
#include "checks/lock/lock_data.h"
#include "measure/bounds.h"
#include "text/text.h"
#include "verdict_matcher.h"

namespace ckptest {
namespace {

CheckpointMatcher NearLockMatcher(Lock lock, ToleranceFor tolerance_for, std::string_view bounds) {
  const std::string what = detail::Cat("near ", detail::LockText(lock), " (", bounds, ")");
  return detail::MakeMatcher<Checkpoint>(
      "is " + what, "is not " + what,
      [lock = std::move(lock), tolerance_for = std::move(tolerance_for)](const Checkpoint& actual) {
        return detail::JudgeLockNear(actual, lock, tolerance_for);
      });
}

}  // namespace

CheckpointMatcher MatchesLock(Lock lock) {
  const std::string what = "the names, dtypes, shapes and bytes in " + detail::LockText(lock);
  return detail::MakeMatcher<Checkpoint>("has " + what, "differs from " + what,
                                         [lock = std::move(lock)](const Checkpoint& actual) {
                                           return detail::JudgeLockBytes(actual, lock);
                                         });
}

CheckpointMatcher MatchesSchema(Lock lock) {
  const std::string what = "the names and shapes in " + detail::LockText(lock);
  return detail::MakeMatcher<Checkpoint>("has " + what, "differs from " + what,
                                         [lock = std::move(lock)](const Checkpoint& actual) {
                                           return detail::JudgeLockSchema(actual, lock);
                                         });
}

CheckpointMatcher NearLock(Lock lock, Tolerance tolerance) {
  detail::ValidateForLock(tolerance);
  const char* span = tolerance.over == Over::kAll ? "all tensors as one" : "each tensor";
  return NearLockMatcher(std::move(lock), detail::ForEveryTensor(tolerance),
                         detail::Cat(span, ": estimated ", detail::BoundsText(tolerance)));
}

CheckpointMatcher NearLock(Lock lock, ToleranceFor tolerance_for) {
  if (!tolerance_for) throw UsageError("NearLock needs a tolerance, and the function is empty");
  return NearLockMatcher(std::move(lock), std::move(tolerance_for),
                         "each tensor: estimated within its own tolerance");
}

}  // namespace ckptest
