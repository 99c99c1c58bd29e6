// The verdict of IsIntact.
#pragma once

#include "checks/verdict.h"
#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// Throws UsageError for a checkpoint with no tensors, or with no file behind it.
Verdict JudgeIntact(const Checkpoint& checkpoint);

}  // namespace ckptest::detail
