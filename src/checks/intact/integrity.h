// Recomputes the checksums of the files behind a checkpoint.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "tensor/origin.h"

namespace ckptest::detail {

struct WrongChecksum {
  StoredChecksum stored;
  std::uint32_t computed = 0;
  std::string unreadable;  // Why the bytes could not even be inflated, if so.
};

struct ArtifactIntegrity {
  std::shared_ptr<const Artifact> artifact;
  std::int64_t checksums = 0;
  std::vector<WrongChecksum> wrong;
};

// One for each artifact behind the checkpoint or any of its tensors. Throws ArtifactError if a file
// has been cut or replaced since it was opened.
std::vector<ArtifactIntegrity> CheckIntegrity(const Checkpoint& checkpoint);

}  // namespace ckptest::detail
