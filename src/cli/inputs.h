// Opening what the command line names, through the views that its flags ask for.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/lock.h"
#include "cli/command.h"
#include "tensor/data.h"

namespace ckptest::detail::cli {

// The selection applies to every input, and to the lock if there is one. Throws UsageError if it
// leaves one of them empty, if a --select matches in none, or if --hf-layout finds no GGUF.
std::vector<Checkpoint> OpenInputs(const std::vector<Path>& paths, const Settings& settings,
                                   Lock* lock = nullptr);
Checkpoint OpenInput(const Path& path, const Settings& settings, Lock* lock = nullptr);

// Unlike Select, it may leave nothing.
Checkpoint KeepIf(const Checkpoint& checkpoint,
                  const std::function<bool(const CheckpointEntry&)>& keep);

const Artifact& ArtifactOf(const Checkpoint& checkpoint);
bool IsGguf(const Checkpoint& checkpoint);

std::int64_t TensorBytes(const Tensor& tensor);  // 0 for one that cannot be read.
std::int64_t FileBytes(const Checkpoint& checkpoint);

// An estimate of what one pass over the tensors reads, for a progress bar.
std::int64_t BytesOfOnePass(const Checkpoint& checkpoint);

}  // namespace ckptest::detail::cli
