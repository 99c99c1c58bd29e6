// InHuggingFaceLayout for an ONNX model: the names and the shapes of the state dict that PyTorch
// exported, as far as the graph tells them.
#pragma once

#include <vector>

#include "tensor/data.h"

namespace ckptest::detail {

// The first artifact of `data` is an ONNX model. Quantised weights are decoded, since their scales
// could not follow them. The result is sorted, and has no name twice.
std::vector<CheckpointEntry> WithSourceNamesOfOnnx(const CheckpointData& data);

}  // namespace ckptest::detail
