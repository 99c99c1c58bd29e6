// Verdicts on single values: non-finite ones, non-zero ones, and those far from a reference.
#pragma once

#include <string>

#include "checks/values/stray_values.h"
#include "checks/verdict.h"
#include "ckptest/checkpoint.h"
#include "ckptest/tolerance.h"

namespace ckptest::detail {

// Holds if there is no value of that kind.
Verdict JudgeStrays(StrayValues::Kind kind, const Tensor& tensor);
Verdict JudgeStrays(StrayValues::Kind kind, const Checkpoint& checkpoint);

// "3 of 512 values are NaN; the first is at [0,5]"
std::string StraysText(const StrayValues& strays);

Verdict JudgeClose(const Tensor& actual, const Tensor& reference, const Closeness& closeness);

}  // namespace ckptest::detail
