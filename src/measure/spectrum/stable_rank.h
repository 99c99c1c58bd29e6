// The stable rank, for callers that have something to say about a matrix that has none.
#pragma once

#include <optional>
#include <string>

#include "ckptest/tensor.h"

namespace ckptest::detail {

struct StableRankResult {
  std::optional<double> rank;
  std::string obstacle;  // If there is no rank: "is all zero", "has 3 non-finite values".
};

// Throws UsageError unless `matrix` is real, with two axes and some values.
StableRankResult MeasureStableRank(const Tensor& matrix);

}  // namespace ckptest::detail
