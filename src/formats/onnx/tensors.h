// ONNX's TensorProto: what it says, and the tensor that this makes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/onnx/repeated.h"
#include "formats/onnx/wire.h"
#include "tensor/data.h"

namespace ckptest::detail {

inline constexpr std::int64_t kOnnxFloat = 1;
inline constexpr std::int64_t kOnnxInt64 = 7;
inline constexpr std::int64_t kOnnxString = 8;

struct OnnxTensor {
  std::string name = {};
  std::int64_t type = 0;
  Shape shape = {};
  bool is_constant = false;  // An operator's attribute, and no initializer.
  bool is_segment = false;
  // Its values lie in one of these three.
  std::optional<WireRange> raw = {};
  RepeatedField typed = {};
  std::optional<std::vector<WirePair>> external = {};
};

OnnxTensor ReadOnnxTensor(WireReader& wire, WireRange message);

// How many bytes its values take as raw or external data. Nullopt if it is of an unknown type or
// holds strings.
std::optional<std::int64_t> OnnxRawBytes(const OnnxTensor& tensor);

// `external` is where its values lie, if it says that they are external. Throws ArtifactError if
// the values do not fit the type and the shape.
TensorData OnnxTensorData(const OnnxTensor& tensor, const Region& model,
                          const std::optional<Region>& external);

}  // namespace ckptest::detail
