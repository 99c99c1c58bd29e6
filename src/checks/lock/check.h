// The checks that hold a checkpoint against a lock. Each throws UsageError for a checkpoint with no
// tensors.
#pragma once

#include "checks/check.h"
#include "ckptest/lock.h"
#include "ckptest/tolerance.h"

namespace ckptest::detail {

// Names and shapes. It reads no values.
Check LockSchemaCheck(Lock lock);

// Names, shapes, dtypes and digests.
Check LockCheck(Lock lock);

// Names, shapes, and distances that are estimated from the sketches.
Check NearLockCheck(Lock lock, const Tolerance& tolerance);
Check NearLockCheck(Lock lock, ToleranceFor tolerance_for);

// Validate, and a UsageError for what a sketch cannot estimate.
void ValidateForLock(const Tolerance& tolerance);

}  // namespace ckptest::detail
