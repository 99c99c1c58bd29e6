// Verdicts on scales, and their wording.
#pragma once

#include <string>

#include "checks/check.h"
#include "checks/scales/scale_faults.h"
#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// These throw UsageError for a subject with no scales.
Check ScalesFiniteCheck();
Check ScalesWithinCheck(
    const ScaleBounds& bounds);  // Or for bounds that are no range of magnitudes.

// A tensor that is not quantised is known as a companion by the name that it has in its file.
Verdict JudgeScales(const Tensor& tensor, const ScaleBounds& bounds = {});

// One line, to follow the tensor's name, for faults whose count() is not 0:
//
//   Q4_K[8,64,256] field d: 3 of 512 non-finite, in experts 2, 5; first NaN at row 17 [2,17,0]
std::string ScaleFaultsText(const ScaleFaults& faults);

}  // namespace ckptest::detail
