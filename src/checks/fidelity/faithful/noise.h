// How much error an encoding may leave. It follows from the encoding and from the source's values,
// and never from the subject's scales, so wrong scales cannot loosen their own check.
// docs/internals/thresholds.md has the measurements behind the figures.
#pragma once

#include <cstdint>

#include "checks/fidelity/pairing.h"

namespace ckptest::detail {

// A group is the values that share a scale, and its peak is their largest magnitude in the source.
// The mean square error that is allowed is (of_peak * peak)^2 + (of_value * value)^2.
struct Noise {
  static constexpr std::int64_t kEachRow = 0;
  static constexpr std::int64_t kWholeTensor = -1;

  double of_peak = 0;
  double of_value = 0;
  std::int64_t group = kEachRow;  // Or a power of two, of neighbours.
  double underflow = 0;           // Values of this size may vanish, since their scale does.
  bool is_transposed = false;     // The groups run down the columns.
};

// For a subject that is not plain. Throws ArtifactError if no bound is known for its encoding.
Noise NoiseOf(const Counterpart& pair);

// The values in one row, or 0 if the tensor has no rows that are long enough to judge.
std::int64_t RowValuesOf(const Shape& shape);

}  // namespace ckptest::detail
