// The sums from which every distance follows. They merge, so that one pass serves a row, a matrix,
// a tensor or the whole.
#pragma once

#include <cstdint>

#include "ckptest/compare.h"
#include "ckptest/tensor.h"
#include "dtypes/exact_value.h"
#include "measure/wide_float.h"

namespace ckptest::detail {

// The values of both sides at one row-major position.
struct ValuePair {
  std::int64_t position = -1;  // -1: there is none.
  ExactValue actual = 0;
  ExactValue reference = 0;
};

// Positions at which either side is non-finite are counted, and left out of the sums.
struct PairSums {
  std::int64_t count = 0;
  WideFloat diff_squares = 0;
  WideFloat actual_squares = 0;
  WideFloat reference_squares = 0;
  WideFloat dot = 0;
  WideFloat max_abs = 0;
  double reference_max_abs = 0;
  ValuePair worst;  // The first position with the difference max_abs, unless that is 0.
  std::int64_t actual_nonfinite = 0;
  std::int64_t reference_nonfinite = 0;
  ValuePair first_nonfinite;      // The first at which the two sides differ, if there is one.
  bool nonfinite_differ = false;  // NaN does not differ from NaN, nor a mask's -inf from itself.

  bool finite() const { return actual_nonfinite == 0 && reference_nonfinite == 0; }
  Distance distance() const;
  void Add(const ValuePair& pair);  // One position, with no loss of range or of digits.
  void Merge(const PairSums& later);
};

// One pass over two tensors of equal size(), whatever their shapes.
PairSums MeasurePair(const Tensor& actual, const Tensor& reference);

}  // namespace ckptest::detail
