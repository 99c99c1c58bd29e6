// Lazy views that damage a tensor on purpose. Each keeps the dtype and the shape, and gives nullopt
// unless it has seen a value change: a fault that changes nothing would shame a sound contract.
#pragma once

#include <optional>

#include "ckptest/tensor.h"

namespace ckptest::detail {

// These work on the stored blocks, and so on any dtype that can hold the result.
std::optional<Tensor> WithOneNaN(const Tensor& tensor);
std::optional<Tensor> WithGarbageBurst(const Tensor& tensor);
std::optional<Tensor> WithZeroRun(const Tensor& tensor);  // The middle third.
std::optional<Tensor> WithAllZero(const Tensor& tensor);
std::optional<Tensor> WithHalvesExchanged(const Tensor& tensor);
std::optional<Tensor> WithStorageTransposed(const Tensor& tensor);  // Quantised blocks move whole.

// These need a float dtype.
std::optional<Tensor> WithValuesDoubled(const Tensor& tensor);
std::optional<Tensor> WithOneAdded(const Tensor& tensor);
std::optional<Tensor> WithPrecisionLost(const Tensor& tensor);  // Through BF16, or else F8_E5M2.

// Whether a few samples show two tensors of equal size to differ. NaN counts as equal to NaN.
bool VisiblyDiffer(const Tensor& left, const Tensor& right);

}  // namespace ckptest::detail
