// The inner loop of the sketch. What it computes is part of the lock format, down to the order of
// its additions: see docs/internals/lock-format.md, and never change it within a version.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ckptest/dtype.h"

namespace ckptest::detail {

// Also the number of values in a block.
inline constexpr int kSketchBuckets = 256;

struct SketchGroupSums {
  // Bucket k is slots[k] + slots[k + 256], so that a rotated block need not wrap around.
  alignas(64) std::array<float, std::size_t{2}* kSketchBuckets> slots = {};
  alignas(64) std::array<float, 32> squares = {};
};

// Adds whole blocks of F32 or BF16 values. `first_block` counts from the start of the tensor.
void AddSketchBlocks(DType dtype, const std::byte* values, std::int64_t first_block,
                     std::int64_t blocks, SketchGroupSums& sums);

}  // namespace ckptest::detail
