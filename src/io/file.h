// Positional reads of a regular file. Descriptors come from a small shared pool, so any number of
// Files may be alive under a low `ulimit -n`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include "io/byte_source.h"
#include "text/errors.h"

namespace ckptest::detail {

// Reading throws ArtifactError if the file has been cut or replaced since it was opened.
class File : public ByteSource {
 public:
  // Throws ArtifactError if `path` is absent, unreadable, a dangling link or no regular file.
  static std::shared_ptr<const File> Open(const std::filesystem::path& path);

  // As it was given, with links unresolved.
  virtual const std::filesystem::path& path() const = 0;
};

using FilePtr = std::shared_ptr<const File>;

// How much this process has read through Files, for progress bars and for tests.
std::int64_t FileBytesRead();

// Whether any live File has been written to or replaced since it was opened.
bool AnyOpenFileChanged();

}  // namespace ckptest::detail
