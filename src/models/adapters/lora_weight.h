// The arithmetic of merging one layer. It is lazy, and computes a few rows at a time. The caller
// has checked the shapes, and every result has the dtype and the shape of `weight`.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ckptest/tensor.h"

namespace ckptest::detail {

enum class LoraLayout {
  kOutputsFirst,  // [out, in] or [out, in, kernel...]: a Linear or a convolution.
  kInputsFirst,   // [in, out]: GPT-2's Conv1D.
  kEmbedding,     // [tokens, width]
};

struct LoraFactors {
  Tensor a;
  Tensor b;
  double scale = 1;
  std::optional<Tensor> magnitude = {};  // DoRA's length of each output's weights.
};

Tensor WithLora(const Tensor& weight, const LoraFactors& lora, LoraLayout layout);

// weight + scale * addend
Tensor WithAddend(const Tensor& weight, double scale, const Tensor& addend);

// Row i of `rows` takes the place of row indices[i]. The indices are distinct.
Tensor WithRows(const Tensor& weight, std::span<const std::int64_t> indices, const Tensor& rows);

}  // namespace ckptest::detail
