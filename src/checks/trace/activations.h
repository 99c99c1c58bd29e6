// The cause that is particular to a port: an activation function that is missing, surplus or
// another.
#pragma once

#include <string>

#include "checks/comparison/rule.h"

namespace ckptest::detail {

// "likely cause: ...", or nothing. `before` is the step before `bad`, or null.
std::string ActivationCauseText(const JudgedComparison& judged, const ComparedTensor& bad,
                                const ComparedTensor* before);

}  // namespace ckptest::detail
