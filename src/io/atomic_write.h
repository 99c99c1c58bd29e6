// Writes a file so that readers, and a machine that loses power, see all of it or none of it. No
// temporary file stays behind after an error or a Ctrl-C.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

namespace ckptest::detail {

// Creates or replaces the file. One that exists keeps its permissions, and a link stays a link.
// Throws ArtifactError, naming `path` and the cause.
void WriteAtomically(const std::filesystem::path& path, std::string_view content);

// The same for a content that is too large to hold. `fill` is given a function that writes some of
// it, which it may call from several threads. If it throws, the file stays as it was.
using WriteAt = std::function<void(std::int64_t offset, std::string_view bytes)>;
void WriteAtomically(const std::filesystem::path& path,
                     const std::function<void(const WriteAt&)>& fill);

// As the first, but if anything has that name already it changes nothing and returns false.
[[nodiscard]] bool CreateAtomically(const std::filesystem::path& path, std::string_view content);

// Throws UsageError for a URL, as those do. It is for whoever looks at the path before them.
void RequireLocalOutput(const std::filesystem::path& path);

}  // namespace ckptest::detail
