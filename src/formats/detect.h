// Tells a file's format from its first bytes, and hands it to that format's reader.
#pragma once

#include <optional>
#include <string_view>

#include "formats/index.h"

namespace ckptest::detail {

enum class Format { kSafetensors, kGguf, kZip, kLegacyTorch, kNpy, kJson };

// `head` is what ReadHead gives.
std::optional<Format> DetectFormat(std::string_view head);

// Throws ArtifactError, which says what the file is instead, if it has none of the formats.
Format RequireFormat(const File& file);

// The file's tensors, and those of the other files that it names or is split into.
Index ReadFileAndItsParts(const FilePtr& file, const OpenOptions& options);

// Only the tensors in the file itself, as for a shard.
Index ReadFileAlone(const FilePtr& file, const OpenOptions& options);

}  // namespace ckptest::detail
