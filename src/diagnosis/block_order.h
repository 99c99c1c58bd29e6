// Finds out whether equal blocks along one axis were put in another order, and in which. There are
// too many orders to try, so each block is recognised by a few of its values.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "diagnosis/inquiry.h"
#include "diagnosis/rearrangement.h"

namespace ckptest::detail {

inline constexpr std::int64_t kMostBlocks = 1024;

// Block i of the actual tensor is block order[i] of the reference.
using BlockOrder = std::vector<std::int64_t>;

// An axis cut into `count` equal blocks.
class AxisBlocks {
 public:
  AxisBlocks(const Inquiry& inquiry, const SliceAxis& axis, std::int64_t count);

  std::int64_t count() const { return count_; }
  std::int64_t values() const { return values_; }  // Of each block.

  // An offset counts the values of one block, in row-major order.
  std::int64_t Position(std::int64_t block, std::int64_t offset) const {
    return (offset / run_ * count_ + block) * run_ + offset % run_;
  }
  std::int64_t BlockOf(std::int64_t position) const { return position / run_ % count_; }
  Positions InEach(const Positions& offsets) const;  // Block after block.

 private:
  std::int64_t count_;
  std::int64_t values_;
  std::int64_t run_;  // How many values of a block lie together.
};

// The order, in as few blocks as describe it. It explains the worst value, but is yet to be proved.
std::optional<BlockOrder> FindBlockOrder(Inquiry& inquiry, const SliceAxis& axis);

}  // namespace ckptest::detail
