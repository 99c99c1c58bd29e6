// Checks that are made from others, to see less than the whole checkpoint.
#pragma once

#include "checks/check.h"

namespace ckptest::detail {

// Its jobs read only `share` of each large matrix, and its description and its verdicts say so.
// The check's accumulators must allow for that. Throws UsageError unless 0 < share <= 1.
Check OnSample(Check check, double share);

// It judges `view`, in a pass over the checkpoint that the view was taken from. A tensor that has
// one name in both is read once.
Check OnView(Check check, Checkpoint view);

}  // namespace ckptest::detail
