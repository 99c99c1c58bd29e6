#include "checks/health/negatives.h"

#include <algorithm>

#include "tensor/pieces.h"

namespace ckptest::detail {

void NegativeValues::Absorb(const Chunk& chunk) {
  ForEachPieceOfAnyType(dtype, chunk, [&](std::int64_t position, auto values) {
    const auto is_negative = [](auto value) { return value < 0; };
    int in_piece = 0;  // No wider than a float, so that the loop is vectorised.
    for (const auto value : values) in_piece += is_negative(value) ? 1 : 0;
    if (in_piece == 0) return;
    const auto found = std::ranges::find_if(values, is_negative);
    Merge({dtype, in_piece, position + (found - values.begin()), *found});
  });
}

void NegativeValues::Merge(const NegativeValues& later) {
  if (count == 0) {
    first = later.first;
    first_value = later.first_value;
  }
  count += later.count;
}

}  // namespace ckptest::detail
