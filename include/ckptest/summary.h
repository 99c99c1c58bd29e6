// Statistics of values, in one pass:
//
//   EXPECT_NEAR(Summarize(gradients).l2_norm, 1.0, 1e-3);
#pragma once

#include <cstdint>

#include "ckptest/checkpoint.h"

namespace ckptest {

// The extremes and the norm are over the finite values. With none, min and max are NaN.
struct Summary {
  std::int64_t count = 0;
  std::int64_t nonfinite = 0;
  std::int64_t zeros = 0;
  double min = 0;
  double max = 0;
  double max_abs = 0;
  double l2_norm = 0;
};

Summary Summarize(const Tensor& tensor);
Summary Summarize(const Checkpoint& checkpoint);  // Throws UsageError if it has no tensors.

}  // namespace ckptest
