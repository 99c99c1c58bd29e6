// The views that the flags ask for.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/lock.h"
#include "cli/command.h"

namespace ckptest::detail::cli {

struct Inputs {
  std::vector<Checkpoint> checkpoints;
  std::optional<Lock> lock;
  // The selected tables that --hf-layout has left out of the first checkpoint.
  std::optional<Checkpoint> computed_tables = {};
};

// The selection applies to every checkpoint, and to the lock. Throws UsageError if it leaves one of
// them empty, if a --select matches in none, or if --hf-layout finds no GGUF or ONNX. A part is
// one of the lock if there is one, and otherwise of the first checkpoint.
Inputs Selected(Inputs inputs, const Selection& selection);

// What `keeps` accepts of each checkpoint and of the lock. Throws UsageError if one is left empty.
Inputs Narrowed(Inputs inputs, const std::function<bool(const std::string&)>& keeps);

void RequireEnoughToPart(PartNumber part, std::size_t tensors);

}  // namespace ckptest::detail::cli
