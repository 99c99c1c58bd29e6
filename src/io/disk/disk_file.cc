#include "io/disk/disk_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "io/disk/descriptor_pool.h"
#include "io/disk/file_stamp.h"
#include "io/disk/system_errors.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

namespace fs = std::filesystem;

// Threads would fight over shared counters if they added each small read to them.
constexpr std::int64_t kBytesBetweenReports = 1 << 20;
// A long pass over a file that has changed need not run to its end to be refused.
constexpr std::int64_t kBytesBetweenChecks = 256 << 20;

// O_NONBLOCK, because opening a FIFO would wait for a writer.
int OpenForReading(const fs::path& path) {
  int fd = -1;
  do {
    fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  } while (fd < 0 && errno == EINTR);
  return fd;
}

[[noreturn]] void RefuseToOpen(const fs::path& path, int code) {
  if (code != ENOENT) ThrowSystemError(path, "cannot be opened", code);
  std::error_code not_a_link;
  const fs::path target = fs::read_symlink(path, not_a_link);
  if (not_a_link) ThrowArtifactError(path, "does not exist");
  ThrowArtifactError(path, Cat("is a link to ", PathText(target), ", which does not exist"));
}

struct stat StatusOf(int fd, const fs::path& path) {
  struct stat status = {};
  if (fstat(fd, &status) == 0) return status;
  const int code = errno;
  ThrowIoError(path, "cannot be read: " + std::generic_category().message(code));
}

// Absolute, so that a chdir changes nothing, unless a folder above this one is closed to us.
fs::path LastingLocation(const fs::path& path) {
  if (path.is_absolute()) return path;
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  return !error && fs::exists(absolute, error) ? absolute : path;
}

class DiskFile final : public File {
 public:
  DiskFile(const fs::path& path, const FileStamp& stamp, DescriptorPtr descriptor)
      : path_(path), location_(LastingLocation(path)), stamp_(stamp) {
    PoolDescriptor(this, std::move(descriptor));
  }
  ~DiskFile() override { DropPooledDescriptor(this); }

  const fs::path& path() const override { return path_; }
  std::int64_t size() const override { return stamp_.size(); }

  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<Cursor>(*this);
  }

  // By path, so that the answer is the same whether or not a descriptor is still open.
  void RequireUnchanged() const override {
    struct stat status = {};
    if (stat(location_.c_str(), &status) != 0) FailToReach(errno);
    stamp_.RequireSame(FileStamp(status), path_);
  }

 private:
  class Cursor final : public ByteCursor {
   public:
    explicit Cursor(const DiskFile& file) : file_(file) {}
    ~Cursor() override { AddFileBytesRead(unreported_); }

    void Read(std::int64_t offset, std::span<std::byte> out) override {
      DescriptorPtr descriptor = descriptor_.lock();
      if (!descriptor) descriptor_ = descriptor = file_.Descriptor();
      while (!out.empty()) {
        const ssize_t got = pread(*descriptor, out.data(), out.size(), offset);
        if (got < 0 && errno == EINTR) continue;
        if (got <= 0) file_.FailToRead(offset, got < 0 ? errno : 0);
        out = out.subspan(got);
        offset += got;
        unreported_ += got;
      }
      if (unreported_ >= kBytesBetweenReports) file_.Report(std::exchange(unreported_, 0));
      file_.AfterRead();
    }

   private:
    const DiskFile& file_;
    std::weak_ptr<const int> descriptor_;
    std::int64_t unreported_ = 0;
  };

  DescriptorPtr Descriptor() const {
    if (DescriptorPtr pooled = FindPooledDescriptor(this)) return pooled;
    DescriptorPtr descriptor = OpenDescriptor([&] {
      const int fd = OpenForReading(location_);
      if (fd < 0) FailToReach(errno);
      return fd;
    });
    stamp_.RequireSame(FileStamp(StatusOf(*descriptor, path_)), path_);
    PoolDescriptor(this, descriptor);
    return descriptor;
  }

  void Report(std::int64_t bytes) const {
    AddFileBytesRead(bytes);
    if ((unchecked_bytes_ += bytes) < kBytesBetweenChecks) return;
    unchecked_bytes_ = 0;
    RequireUnchanged();
  }

  [[noreturn]] void FailToReach(int code) const {
    if (MeansAbsent(code)) ThrowIoError(path_, "was deleted or moved after it was opened");
    ThrowIoError(path_, "cannot be opened again: " + std::generic_category().message(code));
  }

  // `code` is 0 if the file ended.
  [[noreturn]] void FailToRead(std::int64_t offset, int code) const {
    RequireUnchanged();
    ThrowIoError(path_, Cat("cannot read at offset ", offset, " of ", size(), ": ",
                            code == 0 ? "the file ends before its stated size"
                                      : std::generic_category().message(code)));
  }

  fs::path path_;
  fs::path location_;
  FileStamp stamp_;
  mutable std::atomic<std::int64_t> unchecked_bytes_ = 0;
};

}  // namespace

FilePtr OpenDiskFile(const fs::path& path) {
  DescriptorPtr descriptor = OpenDescriptor([&] {
    const int fd = OpenForReading(path);
    if (fd < 0) RefuseToOpen(path, errno);
    return fd;
  });
  const struct stat status = StatusOf(*descriptor, path);
  if (S_ISDIR(status.st_mode)) ThrowArtifactError(path, "is a directory, not a file");
  if (!S_ISREG(status.st_mode)) ThrowArtifactError(path, "is not a regular file");
  return std::make_shared<const DiskFile>(path, FileStamp(status), std::move(descriptor));
}

}  // namespace ckptest::detail
