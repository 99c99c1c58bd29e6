// GPTQ moves each weight to make up for the rounding of those before it. That leaves a layer's
// output closer to the source's and its weights further away, by an amount that differs between
// layers.
#pragma once

#include "checks/fidelity/faithful/report.h"

namespace ckptest::detail {

// If the files say so and the model as a whole shows it, this assesses the failing weights again,
// with wider bounds.
void AllowForCompensation(FaithfulReport& report);

}  // namespace ckptest::detail
