// What tells one version of a file on disk from the next, without reading it.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <utility>

namespace ckptest::detail {

class FileStamp {
 public:
  explicit FileStamp(const struct stat& status);

  std::int64_t size() const { return size_; }

  // Throws an IoError that names `path`, and says what happened to it, unless `now` is the same.
  void RequireSame(const FileStamp& now, const std::filesystem::path& path) const;

 private:
  using Time = std::pair<std::int64_t, std::int64_t>;

  std::pair<dev_t, ino_t> identity_;
  std::int64_t size_;
  Time modified_;
  // A writer can set the time of modification back, but not this one.
  Time status_changed_;
};

}  // namespace ckptest::detail
