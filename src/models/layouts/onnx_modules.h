// Which PyTorch module a node of an ONNX graph ran in. torch.export writes that beside the node.
// The tracing exporter puts it in the node's name, "/layers.0/mlp/mlp.2/MatMul", but leaves out any
// module whose forward was not called. The names of the parameters nearby give those back.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "formats/onnx/graph.h"

namespace ckptest::detail {

// Whether a state dict might have given the name: "fc.weight", and not "/fc/Add_output_0".
bool IsParameterName(std::string_view name);

// Each result is the start of its parameters' names: "layers.0.mlp.2.", or "" for the model itself.
class OnnxModules {
 public:
  explicit OnnxModules(const OnnxGraph& graph);

  // The module, if it is a Linear and `product` is its product.
  std::optional<std::string> LinearOf(const OnnxNode& product) const;

  // The module, if torch.export says that it is a layer with a weight and perhaps a bias.
  static std::optional<std::string> ExportedLayerOf(const OnnxNode& node);

 private:
  void Learn(std::string_view scope, std::string_view parameter);
  std::optional<std::string> TracedLinearOf(std::string_view scope) const;
  std::optional<std::string> OwnerOfBiasAfter(const OnnxNode& product) const;

  const OnnxGraph& graph_;
  std::set<std::string_view> scopes_;
  std::set<std::string_view> compound_scopes_;  // They do more than a Linear does.
  // From a scope's dotted path to its module's. Nothing if two parameters disagree.
  std::map<std::string, std::optional<std::string>> modules_;
};

}  // namespace ckptest::detail
