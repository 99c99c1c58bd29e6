// Counts the values that AllFinite or AllZero objects to: an accumulator for the chunk loop.
#pragma once

#include <cstdint>

#include "ckptest/tensor.h"
#include "tensor/scan.h"

namespace ckptest::detail {

struct StrayValues {
  enum class Kind { kNonFinite, kNonZero };

  Kind kind;
  DType dtype;
  Shape shape;
  std::int64_t count = 0;
  std::int64_t nans = 0;    // Of those, for kNonFinite.
  double max_abs = 0;       // Of the finite ones, for kNonZero.
  std::int64_t first = -1;  // A position.
  double first_value = 0;

  void Absorb(const Chunk& chunk);
  void Merge(const StrayValues& later);
};

}  // namespace ckptest::detail
