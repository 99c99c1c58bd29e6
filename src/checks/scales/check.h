// Verdicts on scales, and their wording.
#pragma once

#include <string>

#include "checks/scales/scale_faults.h"
#include "checks/verdict.h"
#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// These throw UsageError for a subject with no scales.
Verdict JudgeScales(const Checkpoint& checkpoint, const ScaleBounds& bounds = {});
Verdict JudgeScales(const Tensor& tensor, const ScaleBounds& bounds = {});

// One line, to follow the tensor's name, for faults whose count() is not 0:
//
//   Q4_K[8,64,256] field d: 3 of 512 non-finite, in experts 2, 5; first NaN at row 17 [2,17,0]
std::string ScaleFaultsText(const ScaleFaults& faults);

}  // namespace ckptest::detail
