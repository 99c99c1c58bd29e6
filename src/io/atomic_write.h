// Writes a file so that readers, and a machine that loses power, see all of it or none of it. No
// temporary file stays behind after an error or a Ctrl-C.
#pragma once

#include <filesystem>
#include <string_view>

namespace ckptest::detail {

// Creates or replaces the file. One that exists keeps its permissions, and a link stays a link.
// Throws ArtifactError, naming `path` and the cause.
void WriteAtomically(const std::filesystem::path& path, std::string_view content);

// The same, but if anything has that name already it changes nothing and returns false.
[[nodiscard]] bool CreateAtomically(const std::filesystem::path& path, std::string_view content);

// Throws UsageError for a URL, as those two do. It is for whoever looks at the path before them.
void RequireLocalOutput(const std::filesystem::path& path);

}  // namespace ckptest::detail
