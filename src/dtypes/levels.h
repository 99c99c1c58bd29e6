// The values that a quantiser can choose among, before they are scaled.
#pragma once

#include <span>
#include <vector>

#include "ckptest/dtype.h"

namespace ckptest::detail {

struct Levels {
  enum class Kind { kIntegers, kFloats, kTable };

  static Levels Integers(int lowest, int highest);
  static Levels Floats(DType dtype);  // A signed float type of 8 bits or fewer.
  static Levels Table(std::span<const float> levels);

  Kind kind;
  float lowest;
  float highest;
  float step;                     // Of floats, the least. Of a table, the mean.
  int mantissa_bits = 0;          // Of floats.
  std::vector<float> table = {};  // In any order.
};

}  // namespace ckptest::detail
