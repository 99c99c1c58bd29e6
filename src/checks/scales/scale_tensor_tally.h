// The distribution of the scales that FP8, GPTQ and the like keep in tensors of their own.
#pragma once

#include <vector>

#include "checks/scales/distributions.h"
#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// One for each encoding, with a single field. Of its percentiles, only the extremes are known.
std::vector<TypeScales> ScanScaleTensors(const Checkpoint& checkpoint);

}  // namespace ckptest::detail
