// One version of a file in a store: the one that was there when it was opened.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>

#include "io/byte_source.h"
#include "text/errors.h"

namespace ckptest::detail {

// Reading throws IoError if the bytes cannot be had, or if the file has changed. io/read_watch.h
// says when that is checked.
class File : public ByteSource, public std::enable_shared_from_this<File> {
 public:
  // Throws ArtifactError if `path` is absent, a dangling link or no regular file, and IoError if
  // the store cannot or may not open it.
  static std::shared_ptr<const File> Open(const std::filesystem::path& path);

  // As it was given, with links unresolved.
  virtual const std::filesystem::path& path() const = 0;

  // Throws IoError unless the path still leads to this version. It reads none of the content.
  virtual void RequireUnchanged() const = 0;

 protected:
  // A back end's cursor calls this after each read.
  void AfterRead() const;

 private:
  mutable std::atomic<std::uint64_t> last_watch_ = 0;
};

using FilePtr = std::shared_ptr<const File>;

// How much this process has read through Files, for progress bars and for tests.
std::int64_t FileBytesRead();
void AddFileBytesRead(std::int64_t count);

}  // namespace ckptest::detail
