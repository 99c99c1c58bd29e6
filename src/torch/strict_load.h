// The rules of a strict load: Python's, and that no value is destroyed.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "checks/check.h"
#include "checks/schema/misfits.h"
#include "ckptest/checkpoint.h"
#include "ckptest/torch.h"
#include "torch/module_schema.h"

namespace ckptest::detail {

// A missing name whose memory the checkpoint fills under another.
struct AbsentTie {
  std::string absent;
  std::string present;
};

struct StrictLoad : Fit {
  std::vector<AbsentTie> absent_ties = {};
  std::vector<std::size_t> loaded = {};  // The slots that the checkpoint fills, by index.
};

// Reads every tensor that has a slot of its shape, in constant memory. Throws UsageError if there
// is nothing to check, and ArtifactError if a tensor cannot be read.
StrictLoad RehearseLoad(const Checkpoint& checkpoint, const ModuleSchema& module,
                        const LoadOptions& options);

Check StrictLoadCheck(ModuleSchema module, LoadOptions options);

}  // namespace ckptest::detail
