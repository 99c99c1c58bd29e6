// Keeps the files that the command writes from replacing what it reads.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::detail::cli {

struct Output {
  std::string_view flag;
  std::optional<Path> path;  // If the flag was given.
};

// Every file behind the checkpoints: shards, indexes and the model's folder too.
std::vector<Path> FilesOf(const std::vector<Checkpoint>& checkpoints);

// Call it before the long work. Throws UsageError if an output is, by any name or link, an input,
// the settings or the tokenizer beside one, some other checkpoint, another output or standard
// output; or if it cannot be written.
void RequireSafeOutputs(const std::vector<Output>& outputs, const std::vector<Path>& inputs);

}  // namespace ckptest::detail::cli
