// The parts of the public functions that need no libtorch header.
#pragma once

#include <cstddef>
#include <vector>

#include "ckptest/torch.h"
#include "torch/module_schema.h"

namespace ckptest::detail {

CheckpointMatcher LoadsStrictlyInto(ModuleSchema module, LoadOptions options);

// The indices of the slots to fill. Throws ArtifactError unless the load is sound.
std::vector<std::size_t> RequireStrictLoad(const Checkpoint& checkpoint, const ModuleSchema& module,
                                           const LoadOptions& options);

// Reads all of a tensor's bytes, on all threads.
void CopyTensorBytes(const Tensor& tensor, std::byte* out);

// Stores an unsigned tensor as int64. Throws UsageError if a value is too large.
void CopyAsInt64(const Tensor& tensor, std::int64_t* out);

}  // namespace ckptest::detail
