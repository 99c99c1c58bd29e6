// ONNX: a Protocol Buffers message that holds a graph, whose tensors lie in it or beside it.
#pragma once

#include <string_view>

#include "formats/index.h"

namespace ckptest::detail {

inline constexpr Format kOnnxFormat = {"ONNX"};

// It has no magic number, but writers put the version of the format first.
bool ResemblesOnnx(std::string_view head);

// The artifact's first file is the model, and the others are its external data.
Index ReadOnnx(const FilePtr& file, const OpenOptions& options);

bool IsFromOnnx(const Tensor& tensor);

}  // namespace ckptest::detail
