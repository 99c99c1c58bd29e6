// The words for a strict load: what does not fit, and the fix where there is one.
#pragma once

#include <string>

#include "ckptest/torch.h"
#include "torch/module_schema.h"
#include "torch/strict_load.h"

namespace ckptest::detail {

// "into Net (13 tensors; exact dtypes)"
std::string LoadTargetText(const ModuleSchema& module, const LoadOptions& options);

// "where 1 name is missing and 2 tensors do not fit", and the lines under it.
std::string ExplainLoad(const StrictLoad& load);

}  // namespace ckptest::detail
