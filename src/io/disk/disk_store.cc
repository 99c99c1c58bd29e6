#include "io/disk/disk_store.h"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string_view>
#include <system_error>

#include "io/disk/disk_file.h"
#include "io/disk/system_errors.h"

namespace ckptest::detail {
namespace {

EntryKind KindOfMode(mode_t mode) {
  if (S_ISREG(mode)) return EntryKind::kFile;
  return S_ISDIR(mode) ? EntryKind::kFolder : EntryKind::kOther;
}

FolderEntry DescribeEntry(const std::filesystem::path& folder, const dirent& entry) {
  if (entry.d_type == DT_REG) return {entry.d_name, EntryKind::kFile};
  if (entry.d_type == DT_DIR) return {entry.d_name, EntryKind::kFolder};
  // A failure here belongs to this entry, and whoever opens it meets it again.
  const std::filesystem::path path = folder / entry.d_name;
  struct stat status = {};
  const bool is_link = lstat(path.c_str(), &status) != 0 || S_ISLNK(status.st_mode);
  const bool is_known = !is_link || stat(path.c_str(), &status) == 0;
  return {entry.d_name, is_known ? KindOfMode(status.st_mode) : EntryKind::kOther, is_link};
}

class Disk final : public Store {
 public:
  FilePtr Open(const std::filesystem::path& path) const override { return OpenDiskFile(path); }

  EntryKind KindOf(const std::filesystem::path& path) const override {
    struct stat status = {};
    if (stat(path.c_str(), &status) == 0) return KindOfMode(status.st_mode);
    if (MeansUnusable(errno)) return EntryKind::kOther;
    if (MeansAbsent(errno) && lstat(path.c_str(), &status) == 0) return EntryKind::kOther;
    if (MeansAbsent(errno)) return EntryKind::kAbsent;
    ThrowSystemError(path, "cannot be opened", errno);
  }

  std::vector<FolderEntry> List(const std::filesystem::path& folder) const override {
    constexpr std::string_view kFailure = "the directory cannot be listed";
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
    if (!listing) ThrowSystemError(folder, kFailure, errno);
    std::vector<FolderEntry> entries;
    for (errno = 0; const dirent* entry = readdir(listing.get()); errno = 0) {
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") entries.push_back(DescribeEntry(folder, *entry));
    }
    if (errno != 0) ThrowSystemError(folder, kFailure, errno);
    std::sort(entries.begin(), entries.end(),
              [](const auto& left, const auto& right) { return left.name < right.name; });
    return entries;
  }

  std::filesystem::path RealPath(const std::filesystem::path& path) const override {
    std::error_code error;
    std::filesystem::path real = std::filesystem::canonical(path, error);
    if (error) ThrowSystemError(path, "cannot be resolved", error.value());
    return real;
  }
};

}  // namespace

// Never destroyed, since the destructor of any other static may open a file.
const Store& DiskStore() {
  static const Store* const disk = new Disk;
  return *disk;
}

}  // namespace ckptest::detail
