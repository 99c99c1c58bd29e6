// Which tensors of an ONNX model are weights. The format does not say, so their names and their
// uses must.
#pragma once

#include <string_view>

#include "formats/onnx/graph.h"

namespace ckptest::detail {

// Whether an exporter made the name up: "onnx::MatMul_12", "/fc/Constant_output_0", "val_3", "41".
bool IsMadeUpOnnxName(std::string_view name);

// The name without what ONNX Runtime adds to a weight that it quantises, such as "_quantized".
std::string_view WithoutQuantiserEnding(std::string_view name);

// Whether it is a constant of the graph, which no state dict would have: see tensor/extras.h.
bool IsOnnxExtra(const OnnxGraph& graph, const OnnxTensor& tensor);

}  // namespace ckptest::detail
