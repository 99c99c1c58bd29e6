// Counts the values of a quantised tensor that are not the nearest to its source's:
//
//   const bool can_tell = PlanRoundingTally(subject, source, margin, jobs, finish);
#pragma once

#include <cstdint>
#include <functional>

#include "checks/fidelity/rounding/misses.h"
#include "ckptest/tensor.h"
#include "tensor/scan.h"

namespace ckptest::detail {

struct RoundingTally {
  Shape shape;              // As stored. `misses.first` is a position in it.
  std::int64_t values = 0;  // That were seen.
  Misses misses = {};
  float first_stored = 0;  // The two values at that position.
  float first_source = 0;
  std::int64_t misrounded_in_first_column = 0;  // Not counted for ggml's types.
  std::int64_t non_finite = 0;                  // Stored values.
  std::int64_t first_non_finite = -1;

  void Merge(const RoundingTally& later);
};

// `subject` is of one of ggml's types or comes from Dequantized, and `source` has its shape and is
// not complex. Adds no job, and gives false, if the subject's grid is not known.
bool PlanRoundingTally(const Tensor& subject, const Tensor& source, const Margin& margin,
                       Jobs& jobs, const std::function<void(const RoundingTally&)>& finish);

}  // namespace ckptest::detail
