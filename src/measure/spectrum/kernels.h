// The two inner loops of the spectral norm.
#pragma once

#include <cstdint>

namespace ckptest::detail {

// Rows are padded with zeros to a multiple of this, which is three of the widest vector.
inline constexpr std::int64_t kStripWidth = 24;

// Adds M^T (M x) to y, reading M once. M is `count` rows of `width` values, a padded width.
void AddNormalProduct(const float* rows, std::int64_t count, std::int64_t width, const double* x,
                      double* y);
void AddNormalProduct(const double* rows, std::int64_t count, std::int64_t width, const double* x,
                      double* y);

// Adds factor * L^T R to a square block of kStripWidth rows, which lie `stride` values apart. The
// strips L and R are each `depth` rows of kStripWidth values.
void AddStripProduct(const double* left, const double* right, std::int64_t depth, double factor,
                     double* block, std::int64_t stride);

}  // namespace ckptest::detail
