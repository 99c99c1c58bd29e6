// The nodes and the tensors of an ONNX model. Its subgraphs, functions and training graphs are
// flattened into one: where two of them give a name to different values, the later is "name#2".
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/tensors.h"

namespace ckptest::detail {

struct OnnxNode {
  std::string op;
  std::string name;
  std::string domain;
  std::vector<std::string> inputs;  // An optional one that is left out is empty.
  std::vector<std::string> outputs;
  std::map<std::string, std::int64_t, std::less<>> integers;  // Its attributes of that type.
  // From torch.export: the modules that it ran in, and their classes, as Python prints a list.
  std::string modules;
  std::string classes;

  const std::string& Input(std::size_t slot) const;  // Empty if there is none.
  const std::string& Output() const;                 // Likewise, the first.
  std::int64_t Integer(std::string_view attribute, std::int64_t fallback) const;
};

struct OnnxContents {
  std::vector<OnnxNode> nodes;
  std::vector<OnnxTensor> tensors;
  std::vector<std::string> undefined;  // What nodes take as inputs, although nothing defines it.
};

// Reads no tensor's values, and opens no other file. Throws ArtifactError if the file is cut,
// damaged or over a limit.
OnnxContents ReadOnnxContents(const FilePtr& file, const OpenOptions& options);

}  // namespace ckptest::detail
