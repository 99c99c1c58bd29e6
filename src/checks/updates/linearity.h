// The verdict on whether a step grows in proportion to the learning rate.
#pragma once

#include <map>

#include "checks/verdict.h"
#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// `runs` maps each learning rate to the checkpoint after one step from `before`. Throws UsageError
// for fewer than two runs, a rate that is not positive and finite, or names or shapes that differ.
Verdict JudgeLinearity(const std::map<double, Checkpoint>& runs, const Checkpoint& before,
                       double max_relative_change);

}  // namespace ckptest::detail
