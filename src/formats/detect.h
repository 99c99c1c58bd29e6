// Tells a file's format from its content, and hands it to that format's reader.
#pragma once

#include "formats/index.h"

namespace ckptest::detail {

// The file's tensors, and those of the other files that it names or is split into. Throws
// ArtifactError, which says what the file is instead, if it has none of the formats.
Index ReadFileAndItsParts(const FilePtr& file, const OpenOptions& options);

// Only the tensors in the file itself, as for a shard.
Index ReadFileAlone(const FilePtr& file, const OpenOptions& options);

// Throws the same error for a file in no format, and reads nothing but its first bytes.
void RequireFormat(const File& file);

}  // namespace ckptest::detail
