// How all the scales of a checkpoint are distributed, and whether they are sound.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "checks/verdict.h"
#include "ckptest/checkpoint.h"
#include "ckptest/scales.h"

namespace ckptest::detail {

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

struct ScaleDistributions {
  std::vector<TypeScales> in_blocks;
  std::vector<TypeScales> in_tensors;
  std::optional<Verdict> verdict = {};  // None if there are no scales.
};

// Throws ArtifactError for a tensor of an unknown type, which may have scales.
ScaleDistributions DistributionsOfScales(const Checkpoint& checkpoint);

// An estimate of what that reads, for a progress bar.
std::int64_t BytesForDistributions(const Checkpoint& checkpoint);

}  // namespace ckptest::detail
