// The comparison of two runs' activations.
#pragma once

#include <memory>
#include <string_view>

#include "checks/check.h"
#include "checks/comparison/rule.h"
#include "ckptest/tolerance.h"

namespace ckptest::detail {

// `bounds` says what the tolerance is.
Check TraceCheck(Checkpoint reference, ToleranceFor tolerance_for, std::string_view bounds);

// The two ways in which it differs from a comparison of weights. The first spans each tensor whole,
// unless `over` is set. The second measures again the tensors that have masks, with zeros in their
// place, and its two sides are those views.
ToleranceFor ForActivations(ToleranceFor tolerance_for);
std::shared_ptr<const JudgedComparison> WithoutMasks(
    std::shared_ptr<const JudgedComparison> judged);

}  // namespace ckptest::detail
