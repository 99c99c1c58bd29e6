// The largest eigenvalue of a symmetric, positive semi-definite operator, by Lanczos iteration.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace ckptest::detail {

// Takes and gives vectors of PaddedWidth(dimension) values, and keeps the padding zero.
using SymmetricOperator = std::function<std::vector<double>(std::span<const double>)>;

struct EigenvalueEstimate {
  double value = 0;  // Never above the largest eigenvalue, but for rounding.
  // Whether the largest eigenvalue is at most value * (1 + tolerance). This is wrong only if the
  // fixed pseudo-random start is all but orthogonal to its eigenvector: one chance in a million,
  // however the eigenvalues cluster.
  bool settled = false;
};

// It is always settled after `dimension` steps. Each step keeps one vector.
EigenvalueEstimate LargestEigenvalue(const SymmetricOperator& apply, std::int64_t dimension,
                                     double tolerance, std::int64_t max_steps);

}  // namespace ckptest::detail
