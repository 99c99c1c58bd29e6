// The quantised weights of an ONNX model. Its graph says how they are decoded, where other schemes
// go by names, so Dequantized asks here first and offers them to no other scheme.
//
// Behind a decoded weight (TensorData::decoded_from, and its with_companions) lies "NAME_scale".
// That has the weight's rank, and says which values share a scale: along each axis it is 1 if all
// do, and else the number of channels or of blocks.
#pragma once

#include <string_view>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// Decodes what it can, leaves out the scales and zero points of that, and keeps the rest. Throws
// ArtifactError if a weight's scales are left out or do not fit it.
Checkpoint WithOnnxWeightsDecoded(const Checkpoint& checkpoint);

// The same, but it also throws, with the operator's name, if any codes are left.
Checkpoint WithAllOnnxWeightsDecoded(const Checkpoint& checkpoint);

// Whether one of those has made the tensor of this name, perhaps before further views.
bool IsDecodedOnnxWeight(std::string_view name, const Tensor& tensor);

// Tensor::Transposed, which also turns the scales behind a decoded weight.
Tensor TransposedWithScales(const Tensor& weight);

}  // namespace ckptest::detail
