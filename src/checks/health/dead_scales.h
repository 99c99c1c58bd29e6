// Scales that leave nothing of a whole weight, or of a whole expert. One block's scale may be zero
// or subnormal, but not the only scale, and not all of them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ckptest/tensor.h"
#include "tensor/scan.h"

namespace ckptest::detail {

struct DeadScales {
  std::vector<std::int64_t> experts;  // Empty unless the scales serve a stack.
  bool is_single = false;             // One scale serves the weight, or each expert.
  double largest = 0;                 // Among the first that are dead.
};

// An accumulator for the chunk loop, whose only input is a tensor of scales.
class DeadScaleFinder {
 public:
  // `experts` is 1, or the length of the first axis.
  DeadScaleFinder(const Tensor& scales, DType encoding, std::int64_t experts);

  void Absorb(const Chunk& chunk);
  void Merge(const DeadScaleFinder& later);

  std::optional<DeadScales> Find() const;

 private:
  // The scales of one matrix.
  struct Group {
    std::int64_t number;
    double largest;  // Or any that is alive.
  };

  void Add(Group group);

  DType encoding_;
  std::int64_t experts_;
  std::int64_t expert_scales_;
  std::int64_t group_scales_;
  double least_alive_;
  std::vector<Group> groups_;  // In order.
};

}  // namespace ckptest::detail
