// ckptest scales
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/scales.h"
#include "cli/command.h"

namespace ckptest::detail::cli {

struct ScalesOptions {
  std::vector<Path> paths;
  std::optional<Path> out;
  std::optional<Path> samples;
};

struct FieldScales {
  std::string_view field;
  ScaleStats stats;
  std::map<int, double> percentiles = {};  // 0 and 100 are the extremes. Of the finite scales.

  double At(int percentile) const;  // NaN if it is not known.
};

struct TypeScales {
  DType dtype;
  std::vector<FieldScales> fields = {};  // The first is the main scale.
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
