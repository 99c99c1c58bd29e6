// What a format reader gives: where each tensor's bytes lie, and what they are.
#pragma once

#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "tensor/data.h"
#include "tensor/origin.h"

namespace ckptest::detail {

struct StoredTensor {
  std::string name;
  // A reader fills in the origin's file, offset and module_version; MakeCheckpoint does the rest.
  TensorData data;
};

struct Index {
  Artifact artifact;
  std::vector<StoredTensor> tensors;  // In the order in which they were written.
};

// Throws ArtifactError for a duplicate name.
Checkpoint MakeCheckpoint(Index index);

}  // namespace ckptest::detail
