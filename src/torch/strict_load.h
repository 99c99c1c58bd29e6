// The rules of a strict load: Python's, and that no value is destroyed.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "checks/check.h"
#include "ckptest/checkpoint.h"
#include "ckptest/torch.h"
#include "text/findings.h"
#include "torch/module_schema.h"
#include "torch/renames.h"

namespace ckptest::detail {

// A missing name whose memory the checkpoint fills under another.
struct AbsentTie {
  std::string absent;
  std::string present;
};

struct StrictLoad {
  std::vector<NamedShape> missing;
  std::vector<NamedShape> unexpected;
  std::vector<std::string> unexpected_plain;  // Entries that are not tensors.
  std::vector<AbsentTie> absent_ties;
  std::vector<Finding> misfits;  // Names on both sides that do not load.

  std::vector<NamedShape> shared;   // With the module's shapes.
  std::vector<std::size_t> loaded;  // The slots that the checkpoint fills, by index.

  bool succeeds() const {
    return missing.empty() && unexpected.empty() && unexpected_plain.empty() && misfits.empty();
  }
};

// Reads every tensor that has a slot of its shape, in constant memory. Throws UsageError if there
// is nothing to check, and ArtifactError if a tensor cannot be read.
StrictLoad RehearseLoad(const Checkpoint& checkpoint, const ModuleSchema& module,
                        const LoadOptions& options);

Check StrictLoadCheck(ModuleSchema module, LoadOptions options);

}  // namespace ckptest::detail
