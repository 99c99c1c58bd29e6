// What a tensor's name and shape say about it, and so what may be expected of its values.
#pragma once

#include <cstdint>
#include <string_view>

#include "ckptest/tensor.h"

namespace ckptest::detail {

enum class TensorRole {
  kWeight,
  kTable,      // An embedding or an output head. It may be tied, and have rows that are unused.
  kMayBeZero,  // A bias, a LoRA's B, optimizer state.
  kMask,       // It may hold anything but NaN and +infinity.
  kComputed,   // Running statistics, caches, rotary tables. They need only be finite.
};

struct TensorProfile {
  TensorRole role = TensorRole::kWeight;
  bool is_copy = false;    // It belongs to an average, a teacher or the like of another model.
  bool is_matrix = false;  // At least two of its axes are longer than 1.
  std::int64_t values = 0;
  std::int64_t row_values = 0;  // A vector is one row, and so is each filter of a convolution.
  std::int64_t experts = 1;     // How many matrices are stacked along the first axis.

  std::int64_t expert_values() const { return values / experts; }
};

// The tensor has values.
TensorProfile ProfileOf(std::string_view name, const Tensor& tensor);

// Whether one of the name's dotted parts is a number, as those of layers and experts are.
bool IsNumberedName(std::string_view name);

}  // namespace ckptest::detail
