// A matrix in memory, laid out for the kernels.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "io/parallel.h"
#include "measure/spectrum/kernels.h"

namespace ckptest::detail {

inline std::int64_t PaddedWidth(std::int64_t columns) {
  return (columns + kStripWidth - 1) / kStripWidth * kStripWidth;
}

// Row-major, with zeros after each row up to a padded width.
template <class Value>
class PaddedMatrix {
 public:
  // It starts with no rows. Memory for `max_rows` is reserved, and touched only as they are added.
  PaddedMatrix(std::int64_t max_rows, std::int64_t columns) : width_(PaddedWidth(columns)) {
    values_.reserve(max_rows * width_);
  }

  std::int64_t rows() const { return std::ssize(values_) / width_; }
  std::int64_t width() const { return width_; }
  Value* row(std::int64_t index) { return values_.data() + index * width_; }
  const Value* row(std::int64_t index) const { return values_.data() + index * width_; }

  // Adds rows of zeros, and gives the first.
  Value* AddRows(std::int64_t count) {
    values_.resize(values_.size() + count * width_);
    return row(rows() - count);
  }

  // M^T M x. The bands that threads share out depend on the shape alone, and so does the result.
  std::vector<double> NormalProduct(std::span<const double> x) const {
    constexpr std::int64_t kBandValues = 1 << 20;
    constexpr std::int64_t kMaxBands = 64;
    const auto bands = std::clamp<std::int64_t>(std::ssize(values_) / kBandValues, 1, kMaxBands);
    std::vector<std::vector<double>> sums(bands, std::vector<double>(width_));
    ParallelFor(bands, [&](std::int64_t band, int) {
      const std::int64_t first = rows() * band / bands;
      const std::int64_t end = rows() * (band + 1) / bands;
      AddNormalProduct(row(first), end - first, width_, x.data(), sums[band].data());
    });
    for (std::int64_t band = 1; band < bands; ++band) {
      for (std::int64_t i = 0; i < width_; ++i) sums[0][i] += sums[band][i];
    }
    return std::move(sums[0]);
  }

 private:
  std::int64_t width_;
  std::vector<Value> values_;
};

}  // namespace ckptest::detail
