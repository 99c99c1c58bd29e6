// The verdict on one step of an optimizer, or on a merge.
#pragma once

#include "checks/verdict.h"
#include "ckptest/checkpoint.h"
#include "ckptest/tolerance.h"

namespace ckptest::detail {

// Holds after - before against `update`, in one pass. `tolerance_for` is given the tensors of
// `after`. Throws UsageError if names or shapes differ, or there are no values.
Verdict JudgeUpdate(const Checkpoint& after, const Checkpoint& before, const Checkpoint& update,
                    const Tolerance& tolerance);
Verdict JudgeUpdate(const Checkpoint& after, const Checkpoint& before, const Checkpoint& update,
                    const ToleranceFor& tolerance_for);

}  // namespace ckptest::detail
