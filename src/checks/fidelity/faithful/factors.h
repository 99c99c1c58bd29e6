// Factors for each row or each column of a matrix: measuring them, and applying them.
//
//   const MeasuredFactors columns = MeasureFactors(subject, source, Along::kColumns);
//   const Tensor as_subject = Multiplied(source, columns.factors, Along::kColumns);
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ckptest/tensor.h"

namespace ckptest::detail {

enum class Along { kRows, kColumns };  // A vector is one column.

struct MeasuredFactors {
  std::vector<double> factors;  // What takes the source's nearest to the subject's. 1 for zeros.
  std::vector<double> weights;  // The sum of the source's squares in each.
  std::int64_t values_each;     // How many values each was measured on.

  // Whether the differences between `others` account for those between these factors.
  bool Follow(std::span<const double> others) const;
};

// Any sample of the rows shows every column, so `sample` counts for columns alone.
MeasuredFactors MeasureFactors(const Tensor& subject, const Tensor& source, Along along,
                               double sample = 1);

// A lazy F32 tensor. There is a factor for each row, or for each column.
Tensor Multiplied(const Tensor& tensor, std::span<const double> factors, Along along);

}  // namespace ckptest::detail
