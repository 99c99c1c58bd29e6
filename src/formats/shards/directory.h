// Finds the checkpoint among a directory's files.
#pragma once

#include "formats/index.h"

namespace ckptest::detail {

// A pipeline comes first, then an index, then the formats in the order of their table. Throws
// ArtifactError if there is none, or a tie within the first format found. The other weight files
// are recorded as unopened.
Index ReadDirectory(const Path& directory, const OpenOptions& options);

}  // namespace ckptest::detail
