// The entries of a state dict that are not tensors. A Checkpoint does not list them, but Python's
// strict load sees them.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "ckptest/tensor.h"
#include "tensor/origin.h"

namespace ckptest::detail {

// Views rename only tensors, so the entries' names are inferred: where the tensors have lost the
// prefix "model.", the entries under "model." lose it too, and the others are out of view.
class PlainEntries {
 public:
  // Call it for each tensor of the checkpoint, with the name that it has there.
  void Notice(const std::string& name, const Tensor& tensor);

  std::set<std::string> names() const;

 private:
  using PrefixChange = std::pair<std::string, std::string>;  // As stored, and as viewed.

  std::map<std::shared_ptr<const Artifact>, std::set<PrefixChange>> changes_;
};

}  // namespace ckptest::detail
