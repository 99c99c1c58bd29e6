// The verdict of LooksHealthy, and its wording.
#pragma once

#include "checks/verdict.h"
#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// Throws UsageError for a checkpoint with no values.
Verdict JudgeHealth(const Checkpoint& checkpoint);

}  // namespace ckptest::detail
