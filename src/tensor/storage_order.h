// Two large tensors that are both stored transposed, or both channels-last, can be paired up in the
// order in which they lie: one sequential read in place of a million short ones.
//
//   if (const auto order = StorageOrder::SharedBy(a, b)) Measure(order->Of(a), order->Of(b));
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ckptest/tensor.h"

namespace ckptest::detail {

class StorageOrder {
 public:
  // For tensors of one shape. Nothing if they are row-major, ordered differently, or small enough
  // to be gathered in long reads anyway.
  static std::optional<StorageOrder> SharedBy(const Tensor& left, const Tensor& right);

  Tensor Of(const Tensor& tensor) const { return tensor.Permuted(axes_); }

  // From a position in Of(tensor) to that of the same value in the tensor.
  std::int64_t RowMajorPosition(std::int64_t position) const;

 private:
  StorageOrder(Shape shape, std::vector<int> axes);

  Shape shape_;
  std::vector<int> axes_;  // The outermost in storage first.
};

}  // namespace ckptest::detail
