// What a format reader gives: where each tensor's bytes lie, and what they are.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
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

// Throws ArtifactError if `value` is over `limit`, naming the field of OpenOptions that raises it:
//
//   RequireWithinLimit(path, "the tensor count", count, options.max_tensors, "max_tensors");
void RequireWithinLimit(const std::filesystem::path& path, std::string_view what,
                        std::uint64_t value, std::int64_t limit, std::string_view option);

}  // namespace ckptest::detail
