// The verdict on one step of an optimizer, or on a merge.
#pragma once

#include "checks/check.h"
#include "ckptest/checkpoint.h"
#include "ckptest/tolerance.h"

namespace ckptest::detail {

// Holds subject - before against `update`. `tolerance_for` is given the tensors of the
// subject. Throws UsageError if names or shapes differ, or there are no values.
Check UpdateCheck(Checkpoint before, Checkpoint update, const Tolerance& tolerance);
Check UpdateCheck(Checkpoint before, Checkpoint update, ToleranceFor tolerance_for);

}  // namespace ckptest::detail
