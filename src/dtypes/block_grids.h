// The grids to which ggml's quantisers round. A block is one group of values or several, and each
// value of a group is level * scale + offset:
//
//   const BlockGrid grid = BlockGridOf(DType::kQ4_K).value();  // Levels 0 to 15, in groups of 32.
//   grid.read(block, 1, scales, offsets);                      // Eight of each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "ckptest/dtype.h"
#include "dtypes/levels.h"

namespace ckptest::detail {

struct BlockGrid {
  static constexpr int kLeastGroup = 16;

  Levels levels;
  int group;
  // Writes a number for each group. A type without offsets leaves them alone.
  void (*read)(const std::byte* in, std::int64_t blocks, float* scales, float* offsets);
};

// Nothing for a plain type, the lattice types, and those of fewer than four levels.
std::optional<BlockGrid> BlockGridOf(DType dtype);

}  // namespace ckptest::detail
