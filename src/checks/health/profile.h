// What a tensor's name and shape say about it, and so what may be expected of its values.
#pragma once

#include <cstdint>
#include <string_view>

#include "checks/health/optimizer_state.h"
#include "ckptest/checkpoint.h"
#include "ckptest/tensor.h"

namespace ckptest::detail {

enum class TensorRole {
  kWeight,
  kTable,      // An embedding or an output head. It may be tied, and have rows that are unused.
  kMayBeZero,  // A bias, or the factor of an adapter that starts at zero.
  kMask,       // It may hold anything but NaN and +infinity.
  kState,      // An optimizer's, or an importance matrix: sparse, repeated and of nearly any size.
  kComputed,   // Running statistics, caches, rotary tables. They need only be finite.
  kExtra,      // No state dict would have it. It may hold anything but NaN.
};

struct TensorProfile {
  TensorRole role = TensorRole::kWeight;
  bool is_copy = false;       // It belongs to an average, a teacher or the like of another model.
  bool is_matrix = false;     // At least two of its axes are longer than 1.
  bool is_parameter = false;  // Its name ends as that of a layer's weight or bias does.
  bool is_gain = false;       // A vector that multiplies activations, as a norm's weight does.
  bool is_variance = false;   // Or another mean or sum of squares.
  bool of_experts = false;    // Its name says that it is one expert, or several.
  std::int64_t values = 0;
  std::int64_t row_values = 0;  // A vector is one row, and so is each filter of a convolution.
  std::int64_t experts = 1;     // How many matrices are stacked along the first axis.

  std::int64_t expert_values() const { return values / experts; }
  bool is_weight() const { return role == TensorRole::kWeight || role == TensorRole::kTable; }
};

// In each call, `tensor` is checkpoint.at(name). Nothing is read.
class Profiler {
 public:
  explicit Profiler(const Checkpoint& checkpoint) : checkpoint_(checkpoint), states_(checkpoint) {}

  // The tensor has values.
  TensorProfile ProfileOf(std::string_view name, const Tensor& tensor) const;

  // Whether it is a weight of shape [0]. Markers, unused biases and layers of width 0 are not.
  bool IsPlaceholder(std::string_view name, const Tensor& tensor) const;

 private:
  const Checkpoint& checkpoint_;
  OptimizerStates states_;
};

}  // namespace ckptest::detail
