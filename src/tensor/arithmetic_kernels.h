// The inner loops of tensor arithmetic.
#pragma once

#include <cstdint>
#include <span>

namespace ckptest::detail {

// out = left + factor * right. With a null `left`, out = factor * right.
void AddScaled(const double* left, double factor, const double* right, std::span<double> out);

// A row-major matrix, or a block of one whose rows are `pitch` values apart.
template <class Value>
struct MatrixBlock {
  Value* values;
  std::int64_t pitch;
};

// out[rows x columns] += left[rows x depth] * right[depth x columns]. Each sum is taken in order of
// depth, with no fused multiply-add, so the result does not depend on blocking or on the CPU.
void AddProduct(MatrixBlock<const double> left, MatrixBlock<const double> right,
                MatrixBlock<double> out, std::int64_t rows, std::int64_t depth,
                std::int64_t columns);

}  // namespace ckptest::detail
