// Where the scales of an ONNX tensor lie. Optimisers merge equal tensors and rename them, so only
// the graph knows: they are the other inputs of the operator that takes the codes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/onnx/graph.h"

namespace ckptest::detail {

struct OnnxWiring {
  const OnnxNode* node = nullptr;
  std::string scale = {};
  std::string zero = {};         // Empty if there is none.
  std::string input_scale = {};  // A bias is scaled by this too.
  // Along which several scales run. Nothing if the codes were rearranged, so that one must do.
  std::optional<std::int64_t> axis = {};
};

// One for each operator that is known to decode `codes`.
std::vector<OnnxWiring> WiringsOf(const OnnxGraph& graph, const OnnxTensor& codes);

}  // namespace ckptest::detail
