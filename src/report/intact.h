// The verdict of IsIntact.
#pragma once

#include "ckptest/checkpoint.h"
#include "report/verdict.h"

namespace ckptest::detail {

// Throws UsageError for a checkpoint with no tensors, or with no file behind it.
Verdict JudgeIntact(const Checkpoint& checkpoint);

}  // namespace ckptest::detail
