#include "dtypes/levels.h"

#include <algorithm>

#include "dtypes/floats.h"
#include "dtypes/minifloat.h"

namespace ckptest::detail {

Levels Levels::Integers(int lowest, int highest) {
  return {Kind::kIntegers, static_cast<float>(lowest), static_cast<float>(highest), 1};
}

Levels Levels::Floats(DType dtype) {
  const Minifloat format = MinifloatOf(dtype);
  const float highest = FloatOfBits(dtype, format.max_code());
  return {Kind::kFloats, -highest, highest, FloatOfBits(dtype, 1), format.mantissa_bits};
}

Levels Levels::Table(std::span<const float> levels) {
  const auto [lowest, highest] = std::ranges::minmax(levels);
  const float step = (highest - lowest) / static_cast<float>(levels.size() - 1);
  return {Kind::kTable, lowest, highest, step, 0, {levels.begin(), levels.end()}};
}

}  // namespace ckptest::detail
