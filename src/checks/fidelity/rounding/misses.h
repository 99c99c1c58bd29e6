// The inner loop: which stored values are not the level nearest to the source's. The counts are the
// same on every CPU.
#pragma once

#include <cstdint>

#include "dtypes/levels.h"
#include "models/decoding/kernels.h"

namespace ckptest::detail {

// How far past the midpoint of two levels the source may lie: the sum of the first three.
struct Margin {
  float of_step;
  float of_value;      // For what was rounded on the way: the source, the quotient and the scale.
  float scale_error;   // Absolute, for scales that are stored as subnormal F16.
  float of_order = 0;  // Source values that differ by less than this share have no order.
};

inline constexpr std::int64_t kMaxRunValues = 2048;  // Both sides stay in the L1 cache.

// Every array needs kKernelSlack.
struct GridRun {
  const float* stored;
  const float* source;
  std::int64_t count;
  Rescaling by;
};

struct Misses {
  std::int64_t misrounded = 0;  // Not the nearest level, or NaN on either side.
  // Those of them that lie on the wrong side of a neighbour in their group. No scale explains that.
  std::int64_t out_of_order = 0;
  // In a group whose scale is zero, though the source is too large for an F16 scale to underflow.
  std::int64_t flattened = 0;
  std::int64_t first = -1;  // The position of the first that is misrounded.
};

Misses FindMisses(const Levels& levels, const Margin& margin, const GridRun& run);

}  // namespace ckptest::detail
