// InHuggingFaceLayout for an ONNX model: the names and the shapes of the state dict that PyTorch
// exported, as far as the graph tells them.
#pragma once

#include <vector>

#include "formats/onnx/onnx.h"
#include "tensor/data.h"

namespace ckptest::detail {

// The first artifact of `data` is an ONNX model. Quantised weights are decoded, since their scales
// could not follow them. The result is sorted, and has no name twice.
std::vector<CheckpointEntry> WithSourceNamesOfOnnx(const CheckpointData& data);

// Whether it was opened from an ONNX file, or is a view of one.
inline bool IsOnnx(const Checkpoint& checkpoint) {
  const CheckpointData& data = DataOf(checkpoint);
  return !data.artifacts.empty() && data.artifacts[0]->format == kOnnxFormat;
}

}  // namespace ckptest::detail
