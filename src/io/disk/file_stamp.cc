#include "io/disk/file_stamp.h"

#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {

FileStamp::FileStamp(const struct stat& status)
    : identity_(status.st_dev, status.st_ino),
      size_(status.st_size),
#ifdef __APPLE__
      modified_(status.st_mtimespec.tv_sec, status.st_mtimespec.tv_nsec),
      status_changed_(status.st_ctimespec.tv_sec, status.st_ctimespec.tv_nsec)
#else
      modified_(status.st_mtim.tv_sec, status.st_mtim.tv_nsec),
      status_changed_(status.st_ctim.tv_sec, status.st_ctim.tv_nsec)
#endif
{
}

void FileStamp::RequireSame(const FileStamp& now, const std::filesystem::path& path) const {
  const auto fail = [&](const char* how) {
    ThrowIoError(path, Cat("has changed since it was opened (", how, "); open it again"));
  };
  if (now.identity_ != identity_) fail("another file has taken its place");
  if (now.size_ < size_) {
    ThrowIoError(
        path, Cat("was truncated after it was opened, from ", size_, " to ", now.size_, " bytes"));
  }
  if (now.size_ != size_ || now.modified_ != modified_) fail("it was written to");
  // A chmod or a new link moves this time too, and may hide a rewrite that came with it.
  if (now.status_changed_ != status_changed_) {
    fail("it was rewritten with its time kept, or its permissions or links were changed");
  }
}

}  // namespace ckptest::detail
