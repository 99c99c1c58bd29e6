// The negative values of a variance or a sum of squares, as an accumulator for the chunk loop.
#pragma once

#include <cstdint>

#include "ckptest/dtype.h"
#include "tensor/scan.h"

namespace ckptest::detail {

struct NegativeValues {
  DType dtype;
  std::int64_t count = 0;
  std::int64_t first = 0;
  double first_value = 0;

  void Absorb(const Chunk& chunk);
  void Merge(const NegativeValues& later);
};

}  // namespace ckptest::detail
