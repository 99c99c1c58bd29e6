#include "measure/spectrum/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "measure/spectrum/kernels_simd.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::CappedTag<double, kStripWidth / 3>;
using DoubleVector = hn::Vec<Doubles>;

HWY_INLINE DoubleVector LoadDoubles(const double* from) { return hn::LoadU(Doubles(), from); }

HWY_INLINE DoubleVector LoadDoubles(const float* from) {
  return hn::PromoteTo(Doubles(), hn::LoadU(hn::Rebind<float, Doubles>(), from));
}

HWY_INLINE DoubleVector Total(DoubleVector sums) { return hn::SumOfLanes(Doubles(), sums); }

template <class Value>
HWY_INLINE void AddOneRow(const Value* row, std::int64_t width, const double* x, double* y) {
  const Doubles d;
  const std::int64_t lanes = hn::Lanes(d);
  DoubleVector dot = hn::Zero(d);
  for (std::int64_t i = 0; i < width; i += lanes) {
    dot = hn::MulAdd(LoadDoubles(row + i), LoadDoubles(x + i), dot);
  }
  dot = Total(dot);
  for (std::int64_t i = 0; i < width; i += lanes) {
    hn::StoreU(hn::MulAdd(LoadDoubles(row + i), dot, LoadDoubles(y + i)), d, y + i);
  }
}

// Four rows at a time share the loads of x and y. Each turn takes the dot products of four rows
// while it adds the previous four, now in the cache, to y; so the reads from memory never pause.
template <class Value>
HWY_INLINE void AddRows(const Value* rows, std::int64_t count, std::int64_t width, const double* x,
                        double* y) {
  const Doubles d;
  const std::int64_t lanes = hn::Lanes(d);
  const std::int64_t in_fours = count / 4 * 4;
  DoubleVector weight0 = hn::Zero(d), weight1 = weight0, weight2 = weight0, weight3 = weight0;
  const Value* previous = rows;
  for (std::int64_t row = 0; in_fours > 0 && row <= in_fours; row += 4) {
    const Value* next = row < in_fours ? rows + row * width : previous;
    DoubleVector dot0 = hn::Zero(d), dot1 = dot0, dot2 = dot0, dot3 = dot0;
    for (std::int64_t i = 0; i < width; i += lanes) {
      const DoubleVector factor = LoadDoubles(x + i);
      dot0 = hn::MulAdd(LoadDoubles(next + i), factor, dot0);
      dot1 = hn::MulAdd(LoadDoubles(next + width + i), factor, dot1);
      dot2 = hn::MulAdd(LoadDoubles(next + 2 * width + i), factor, dot2);
      dot3 = hn::MulAdd(LoadDoubles(next + 3 * width + i), factor, dot3);
      DoubleVector sum = hn::MulAdd(LoadDoubles(previous + i), weight0, LoadDoubles(y + i));
      sum = hn::MulAdd(LoadDoubles(previous + width + i), weight1, sum);
      sum = hn::MulAdd(LoadDoubles(previous + 2 * width + i), weight2, sum);
      hn::StoreU(hn::MulAdd(LoadDoubles(previous + 3 * width + i), weight3, sum), d, y + i);
    }
    weight0 = Total(dot0);
    weight1 = Total(dot1);
    weight2 = Total(dot2);
    weight3 = Total(dot3);
    previous = next;
  }
  for (std::int64_t row = in_fours; row < count; ++row) AddOneRow(rows + row * width, width, x, y);
}

void FloatRowsKernel(const float* rows, std::int64_t count, std::int64_t width, const double* x,
                     double* y) {
  AddRows(rows, count, width, x, y);
}

void DoubleRowsKernel(const double* rows, std::int64_t count, std::int64_t width, const double* x,
                      double* y) {
  AddRows(rows, count, width, x, y);
}

// One row of a tile: three vectors of sums.
HWY_INLINE void AddToTileRow(double left, const double* right, DoubleVector& sum0,
                             DoubleVector& sum1, DoubleVector& sum2) {
  const Doubles d;
  const DoubleVector factor = hn::Set(d, left);
  sum0 = hn::MulAdd(factor, LoadDoubles(right), sum0);
  sum1 = hn::MulAdd(factor, LoadDoubles(right + hn::Lanes(d)), sum1);
  sum2 = hn::MulAdd(factor, LoadDoubles(right + 2 * hn::Lanes(d)), sum2);
}

HWY_INLINE void FlushTileRow(double factor, DoubleVector sum0, DoubleVector sum1, DoubleVector sum2,
                             double* out) {
  const Doubles d;
  const std::size_t lanes = hn::Lanes(d);
  const DoubleVector scale = hn::Set(d, factor);
  hn::StoreU(hn::MulAdd(scale, sum0, LoadDoubles(out)), d, out);
  hn::StoreU(hn::MulAdd(scale, sum1, LoadDoubles(out + lanes)), d, out + lanes);
  hn::StoreU(hn::MulAdd(scale, sum2, LoadDoubles(out + 2 * lanes)), d, out + 2 * lanes);
}

// Four rows by three vectors: with the operands, that fills sixteen registers.
HWY_INLINE void AddTile(const double* left, const double* right, std::int64_t depth, double factor,
                        double* tile, std::int64_t stride) {
  DoubleVector a0 = hn::Zero(Doubles()), a1 = a0, a2 = a0, b0 = a0, b1 = a0, b2 = a0;
  DoubleVector c0 = a0, c1 = a0, c2 = a0, d0 = a0, d1 = a0, d2 = a0;
  for (std::int64_t at = 0; at < depth * kStripWidth; at += kStripWidth) {
    AddToTileRow(left[at], right + at, a0, a1, a2);
    AddToTileRow(left[at + 1], right + at, b0, b1, b2);
    AddToTileRow(left[at + 2], right + at, c0, c1, c2);
    AddToTileRow(left[at + 3], right + at, d0, d1, d2);
  }
  FlushTileRow(factor, a0, a1, a2, tile);
  FlushTileRow(factor, b0, b1, b2, tile + stride);
  FlushTileRow(factor, c0, c1, c2, tile + 2 * stride);
  FlushTileRow(factor, d0, d1, d2, tile + 3 * stride);
}

void StripKernel(const double* left, const double* right, std::int64_t depth, double factor,
                 double* block, std::int64_t stride) {
  const std::int64_t tile_width = 3 * hn::Lanes(Doubles());
  for (std::int64_t column = 0; column < kStripWidth; column += tile_width) {
    for (std::int64_t row = 0; row < kStripWidth; row += 4) {
      AddTile(left + row, right + column, depth, factor, block + row * stride + column, stride);
    }
  }
}

}  // namespace
}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(FloatRowsKernel);
HWY_EXPORT(DoubleRowsKernel);
HWY_EXPORT(StripKernel);

void AddNormalProduct(const float* rows, std::int64_t count, std::int64_t width, const double* x,
                      double* y) {
  HWY_DYNAMIC_DISPATCH(FloatRowsKernel)(rows, count, width, x, y);
}

void AddNormalProduct(const double* rows, std::int64_t count, std::int64_t width, const double* x,
                      double* y) {
  HWY_DYNAMIC_DISPATCH(DoubleRowsKernel)(rows, count, width, x, y);
}

void AddStripProduct(const double* left, const double* right, std::int64_t depth, double factor,
                     double* block, std::int64_t stride) {
  HWY_DYNAMIC_DISPATCH(StripKernel)(left, right, depth, factor, block, stride);
}

}  // namespace ckptest::detail
#endif
