// ckptest scales
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checks/scales/distributions.h"
#include "ckptest/checkpoint.h"
#include "cli/command.h"

namespace ckptest::detail::cli {

struct ScalesOptions {
  std::vector<Path> paths;
  std::optional<Path> out;
  std::optional<Path> samples;
};

// The scales of one input.
struct ScaleSurvey {
  std::string key;  // The file's name, or its whole path if another input has that name too.
  Checkpoint checkpoint;
  std::vector<TypeScales> in_blocks = {};
  std::vector<TypeScales> in_tensors = {};
  std::optional<Outcome> outcome = {};  // None if it has no scales.
  std::string verdict = {};
};

Reply RunScales(const Settings& settings, const ScalesOptions& options);

}  // namespace ckptest::detail::cli
