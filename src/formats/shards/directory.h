// Finds the checkpoint among a directory's files.
#pragma once

#include "formats/index.h"

namespace ckptest::detail {

// An index comes first, then DCP, safetensors, GGUF, PyTorch and NumPy files. Throws ArtifactError
// if there is none, or a tie within the first kind found.
Index ReadDirectory(const Path& directory, const OpenOptions& options);

}  // namespace ckptest::detail
