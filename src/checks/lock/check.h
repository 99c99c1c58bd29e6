// Verdicts on a checkpoint and a lock. Each throws UsageError for a checkpoint with no tensors.
#pragma once

#include "checks/verdict.h"
#include "ckptest/checkpoint.h"
#include "ckptest/lock.h"
#include "ckptest/tolerance.h"

namespace ckptest::detail {

// Names and shapes. Reads no values.
Verdict JudgeLockSchema(const Checkpoint& actual, const Lock& lock);

// Names, shapes, dtypes and digests.
Verdict JudgeLockBytes(const Checkpoint& actual, const Lock& lock);

// Names, shapes, and distances that are estimated from the sketches.
Verdict JudgeLockNear(const Checkpoint& actual, const Lock& lock,
                      const ToleranceFor& tolerance_for);

// Validate, and a UsageError for what a sketch cannot estimate.
void ValidateForLock(const Tolerance& tolerance);

}  // namespace ckptest::detail
