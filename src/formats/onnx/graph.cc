#include "formats/onnx/graph.h"

#include <cstdint>
#include <limits>

#include "formats/limits.h"

namespace ckptest::detail {
namespace {

OpenOptions UnlimitedOptions() {
  OpenOptions options;
  for (const OpenLimit& limit : kOpenLimits) {
    options.*limit.field = std::numeric_limits<std::int64_t>::max();
  }
  return options;
}

}  // namespace

OnnxGraph::OnnxGraph(const FilePtr& file, const OpenOptions& options)
    : contents_(ReadOnnxContents(file, options)) {
  for (const OnnxTensor& tensor : tensors()) by_name_.emplace(tensor.name, &tensor);
  for (const OnnxNode& node : nodes()) {
    for (const std::string& output : node.outputs) producers_.emplace(output, &node);
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      uses_[node.inputs[slot]].push_back({&node, slot});
    }
  }
  by_name_.erase("");
  producers_.erase("");
  uses_.erase("");
}

OnnxGraph::OnnxGraph(const Artifact& artifact)
    : OnnxGraph(artifact.files.front(), UnlimitedOptions()) {}

const OnnxTensor* OnnxGraph::FindTensor(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

const OnnxNode* OnnxGraph::ProducerOf(const std::string& value) const {
  const auto found = producers_.find(value);
  return found == producers_.end() ? nullptr : found->second;
}

const std::vector<OnnxUse>& OnnxGraph::DirectUsesOf(const std::string& value) const {
  static const std::vector<OnnxUse> none;
  const auto found = uses_.find(value);
  return found == uses_.end() ? none : found->second;
}

std::vector<OnnxUse> OnnxGraph::UsesOf(const OnnxTensor& tensor) const {
  std::vector<OnnxUse> uses = DirectUsesOf(tensor.name);
  for (std::size_t i = 0; i < uses.size(); ++i) {
    const OnnxNode& node = *uses[i].node;
    const bool passes_on = node.op == "Identity" || node.op == "Cast" ||
                           node.op == "QuantizeLinear" || node.op == "DequantizeLinear";
    // A name such as "sparse.values" may be a node's output too, and so close a circle.
    if (uses[i].slot != 0 || !passes_on || node.Output() == tensor.name) continue;
    const std::vector<OnnxUse>& further = DirectUsesOf(node.Output());
    uses.insert(uses.end(), further.begin(), further.end());
  }
  return uses;
}

}  // namespace ckptest::detail
