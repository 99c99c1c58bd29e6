#include "tensor/arithmetic_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/arithmetic_kernels_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void AddScaledLanes(const double* left, double factor, const double* right, double* out,
                    std::size_t count) {
  const hn::ScalableTag<double> d;
  std::size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const auto scaled = hn::Mul(hn::Set(d, factor), hn::LoadU(d, right + i));
    hn::StoreU(left != nullptr ? hn::Add(hn::LoadU(d, left + i), scaled) : scaled, d, out + i);
  }
  for (; i < count; ++i) out[i] = left != nullptr ? left[i] + factor * right[i] : factor * right[i];
}

// Four vectors of one output row stay in registers while the depth is run through.
HWY_INLINE void AddStripProduct(const double* left_row, MatrixBlock<const double> right,
                                double* out, std::int64_t depth) {
  const hn::ScalableTag<double> d;
  const std::size_t n = hn::Lanes(d);
  auto sum0 = hn::LoadU(d, out);
  auto sum1 = hn::LoadU(d, out + n);
  auto sum2 = hn::LoadU(d, out + 2 * n);
  auto sum3 = hn::LoadU(d, out + 3 * n);
  for (std::int64_t k = 0; k < depth; ++k) {
    const auto factor = hn::Set(d, left_row[k]);
    const double* row = right.values + k * right.pitch;
    sum0 = hn::Add(sum0, hn::Mul(factor, hn::LoadU(d, row)));
    sum1 = hn::Add(sum1, hn::Mul(factor, hn::LoadU(d, row + n)));
    sum2 = hn::Add(sum2, hn::Mul(factor, hn::LoadU(d, row + 2 * n)));
    sum3 = hn::Add(sum3, hn::Mul(factor, hn::LoadU(d, row + 3 * n)));
  }
  hn::StoreU(sum0, d, out);
  hn::StoreU(sum1, d, out + n);
  hn::StoreU(sum2, d, out + 2 * n);
  hn::StoreU(sum3, d, out + 3 * n);
}

void AddProductLanes(MatrixBlock<const double> left, MatrixBlock<const double> right,
                     MatrixBlock<double> out, std::int64_t rows, std::int64_t depth,
                     std::int64_t columns) {
  const auto strip = static_cast<std::int64_t>(4 * hn::Lanes(hn::ScalableTag<double>()));
  std::int64_t j = 0;
  for (; j + strip <= columns; j += strip) {
    for (std::int64_t i = 0; i < rows; ++i) {
      AddStripProduct(left.values + i * left.pitch, {right.values + j, right.pitch},
                      out.values + i * out.pitch + j, depth);
    }
  }
  for (; j < columns; ++j) {
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t k = 0; k < depth; ++k) {
        out.values[i * out.pitch + j] +=
            left.values[i * left.pitch + k] * right.values[k * right.pitch + j];
      }
    }
  }
}

}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(AddScaledLanes);
HWY_EXPORT(AddProductLanes);

void AddScaled(const double* left, double factor, const double* right, std::span<double> out) {
  HWY_DYNAMIC_DISPATCH(AddScaledLanes)(left, factor, right, out.data(), out.size());
}

void AddProduct(MatrixBlock<const double> left, MatrixBlock<const double> right,
                MatrixBlock<double> out, std::int64_t rows, std::int64_t depth,
                std::int64_t columns) {
  HWY_DYNAMIC_DISPATCH(AddProductLanes)(left, right, out, rows, depth, columns);
}

}  // namespace ckptest::detail
#endif
