// What the subcommands ask about a checkpoint that is open.
#pragma once

#include <cstdint>
#include <functional>

#include "ckptest/checkpoint.h"
#include "tensor/data.h"

namespace ckptest::detail::cli {

// Unlike Select, it may leave nothing.
Checkpoint KeepIf(const Checkpoint& checkpoint,
                  const std::function<bool(const CheckpointEntry&)>& keep);

const Artifact& ArtifactOf(const Checkpoint& checkpoint);

std::int64_t TensorBytes(const Tensor& tensor);  // 0 for one that cannot be read.
std::int64_t FileBytes(const Checkpoint& checkpoint);

// An estimate of what one pass over the tensors reads, for a progress bar.
std::int64_t BytesOfOnePass(const Checkpoint& checkpoint,
                            const std::function<bool(const CheckpointEntry&)>& is_read = {});

}  // namespace ckptest::detail::cli
