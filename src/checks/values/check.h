// Verdicts on single values: non-finite ones, non-zero ones, and those far from a reference.
#pragma once

#include <string>

#include "checks/check.h"
#include "checks/values/stray_values.h"
#include "ckptest/checkpoint.h"
#include "ckptest/tolerance.h"

namespace ckptest::detail {

// Holds if there is no value of that kind.
Check StraysCheck(StrayValues::Kind kind);
Verdict JudgeStrays(StrayValues::Kind kind, const Tensor& tensor);

// "3 of 512 values are NaN; the first is at [0,5]"
std::string StraysText(const StrayValues& strays);

Verdict JudgeClose(const Tensor& actual, const Tensor& reference, const Closeness& closeness);

}  // namespace ckptest::detail
