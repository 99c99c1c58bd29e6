// The check behind IsRoundedFrom.
#pragma once

#include <string>
#include <vector>

#include "checks/check.h"
#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// `slack` and `ignore` are those of FidelityOptions. Throws UsageError if `slack` is not positive.
Check RoundingCheck(const Checkpoint& source, double slack, std::vector<std::string> ignore);

}  // namespace ckptest::detail
