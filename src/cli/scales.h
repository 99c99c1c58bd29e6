// ckptest scales
#pragma once

#include <array>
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

inline constexpr std::array kScalePercentiles = {0, 1, 5, 25, 50, 75, 95, 99, 100};

struct FieldScales {
  std::string_view field;
  ScaleStats stats;
  // At each of kScalePercentiles. Empty if no scale is finite.
  std::vector<double> percentiles = {};

  double At(int percentile) const;  // NaN if no scale is finite.
};

struct BlockScales {
  DType dtype;
  std::vector<FieldScales> fields = {};  // The first is "d".
};

// The scales of one input.
struct ScaleSurvey {
  std::string key;  // The file's name, or its whole path if another input has that name too.
  Checkpoint checkpoint;
  std::vector<BlockScales> types = {};
  std::optional<Outcome> outcome = {};  // None if it has no scales.
  std::string verdict = {};
};

Reply RunScales(const Settings& settings, const ScalesOptions& options);

}  // namespace ckptest::detail::cli
