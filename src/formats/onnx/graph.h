// An ONNX model, with the means to follow its values from node to node:
//
//   for (const OnnxUse& use : graph.UsesOf("onnx::MatMul_12")) Note(use.node->name);
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/onnx/contents.h"

namespace ckptest::detail {

struct OnnxUse {
  const OnnxNode* node;
  std::size_t slot;
};

// It can be moved but not copied, since it points into itself.
class OnnxGraph {
 public:
  OnnxGraph(const FilePtr& file, const OpenOptions& options);
  // Of a model that is open, and so has passed its limits.
  explicit OnnxGraph(const Artifact& artifact);
  OnnxGraph(OnnxGraph&&) = default;

  const std::vector<OnnxNode>& nodes() const { return contents_.nodes; }
  const std::vector<OnnxTensor>& tensors() const { return contents_.tensors; }
  const std::vector<std::string>& undefined() const { return contents_.undefined; }

  // These give null if there is none.
  const OnnxTensor* FindTensor(const std::string& name) const;
  const OnnxNode* ProducerOf(const std::string& value) const;

  const std::vector<OnnxUse>& DirectUsesOf(const std::string& value) const;
  // Also the uses of what Identity, Cast, QuantizeLinear and DequantizeLinear make of a tensor.
  std::vector<OnnxUse> UsesOf(const OnnxTensor& tensor) const;

 private:
  OnnxContents contents_;
  std::unordered_map<std::string_view, const OnnxTensor*> by_name_;
  std::unordered_map<std::string_view, const OnnxNode*> producers_;
  std::unordered_map<std::string_view, std::vector<OnnxUse>> uses_;
};

}  // namespace ckptest::detail
