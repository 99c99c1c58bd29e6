#include "io/file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>
#include <system_error>
#include <unordered_set>
#include <utility>
#include <vector>

#include "ckptest/error.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

namespace fs = std::filesystem;

std::atomic<std::int64_t> file_bytes_read = 0;

std::string ErrnoText(int code) { return std::generic_category().message(code); }

// What changes when a file is written to or replaced.
struct FileStamp {
  dev_t device = 0;
  ino_t inode = 0;
  std::int64_t size = 0;
  std::int64_t modified_seconds = 0;
  std::int64_t modified_nanoseconds = 0;

  bool operator==(const FileStamp&) const = default;
};

FileStamp StampOf(const struct stat& status) {
  return {status.st_dev, status.st_ino, status.st_size, status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec};
}

class Descriptor {
 public:
  // O_NONBLOCK, because opening a FIFO would wait for a writer.
  Descriptor(const fs::path& location, const fs::path& label)
      : fd_(open(location.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (fd_ >= 0) return;
    const int code = errno;
    if (code != ENOENT) ThrowArtifactError(label, "cannot be opened: " + ErrnoText(code));
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(location, not_a_link);
    if (not_a_link) ThrowArtifactError(label, "does not exist");
    ThrowArtifactError(label, Cat("is a link to ", PathText(target), ", which does not exist"));
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(fd_); }

  int fd() const { return fd_; }

  struct stat Status(const fs::path& label) const {
    struct stat status = {};
    if (fstat(fd_, &status) != 0) ThrowArtifactError(label, "cannot be read: " + ErrnoText(errno));
    return status;
  }

 private:
  int fd_;
};

using DescriptorPtr = std::shared_ptr<const Descriptor>;

class PooledFile;

// Knows every live file, and keeps the descriptors of the few that were used last.
class FilePool {
 public:
  // Never destroyed, since static Checkpoints may outlive any other static.
  static FilePool& Instance() {
    static FilePool* const pool = [] {
      // A fork while another thread holds the lock would leave it locked in the child for good.
      const auto unlock = [] { Instance().mutex_.unlock(); };
      pthread_atfork([] { Instance().mutex_.lock(); }, unlock, unlock);
      return new FilePool;
    }();
    return *pool;
  }

  void Keep(const PooledFile* file, DescriptorPtr descriptor) {
    const std::lock_guard lock(mutex_);
    live_.insert(file);
    if (recent_.size() == kCapacity) recent_.pop_back();
    recent_.insert(recent_.begin(), {file, std::move(descriptor)});
  }

  DescriptorPtr Find(const PooledFile* file) {
    const std::lock_guard lock(mutex_);
    const auto slot = std::find_if(recent_.begin(), recent_.end(),
                                   [&](const Slot& other) { return other.file == file; });
    if (slot == recent_.end()) return nullptr;
    std::rotate(recent_.begin(), slot, slot + 1);
    return recent_.front().descriptor;
  }

  void Forget(const PooledFile* file) {
    const std::lock_guard lock(mutex_);
    live_.erase(file);
    std::erase_if(recent_, [&](const Slot& slot) { return slot.file == file; });
  }

  bool Any(bool (*predicate)(const PooledFile*)) {
    const std::lock_guard lock(mutex_);
    return std::any_of(live_.begin(), live_.end(), predicate);
  }

 private:
  static constexpr std::size_t kCapacity = 20;

  struct Slot {
    const PooledFile* file;
    DescriptorPtr descriptor;
  };

  std::mutex mutex_;
  std::vector<Slot> recent_;
  std::unordered_set<const PooledFile*> live_;
};

class FileCursor final : public ByteCursor {
 public:
  FileCursor(const File& file, DescriptorPtr descriptor)
      : file_(file), descriptor_(std::move(descriptor)) {}
  ~FileCursor() override { file_bytes_read += unreported_; }

  void Read(std::int64_t offset, std::span<std::byte> out) override {
    while (!out.empty()) {
      const ssize_t got = pread(descriptor_->fd(), out.data(), out.size(), offset);
      if (got < 0 && errno == EINTR) continue;
      if (got <= 0) Fail(offset, got < 0 ? ErrnoText(errno) : "the file is truncated");
      out = out.subspan(got);
      offset += got;
      unreported_ += got;
    }
    // Now and then only: threads would fight over the counter on every small read.
    if (unreported_ >= (1 << 20)) file_bytes_read += std::exchange(unreported_, 0);
  }

 private:
  [[noreturn]] void Fail(std::int64_t offset, const std::string& cause) const {
    ThrowArtifactError(file_.path(),
                       Cat("cannot read at offset ", offset, " of ", file_.size(), ": ", cause));
  }

  const File& file_;
  DescriptorPtr descriptor_;
  std::int64_t unreported_ = 0;
};

class PooledFile final : public File {
 public:
  explicit PooledFile(const fs::path& path) : path_(path) {
    std::error_code unresolved;
    location_ = fs::absolute(path, unresolved);
    auto descriptor = std::make_shared<const Descriptor>(path, path);
    const struct stat status = descriptor->Status(path);
    if (S_ISDIR(status.st_mode)) ThrowArtifactError(path, "is a directory, not a file");
    if (!S_ISREG(status.st_mode)) ThrowArtifactError(path, "is not a regular file");
    stamp_ = StampOf(status);
    FilePool::Instance().Keep(this, std::move(descriptor));
  }
  ~PooledFile() override { FilePool::Instance().Forget(this); }

  const fs::path& path() const override { return path_; }
  std::int64_t size() const override { return stamp_.size; }

  std::unique_ptr<ByteCursor> OpenCursor() const override {
    DescriptorPtr descriptor = FilePool::Instance().Find(this);
    if (!descriptor) {
      descriptor = std::make_shared<const Descriptor>(location_, path_);
      FilePool::Instance().Keep(this, descriptor);
    }
    RequireUnchanged(StampOf(descriptor->Status(path_)));
    return std::make_unique<FileCursor>(*this, std::move(descriptor));
  }

  bool HasChanged() const {
    struct stat status = {};
    return stat(location_.c_str(), &status) != 0 || StampOf(status) != stamp_;
  }

 private:
  // The header that was parsed no longer describes a changed file.
  void RequireUnchanged(const FileStamp& now) const {
    if (now.size < stamp_.size) {
      ThrowArtifactError(path_, Cat("was truncated after it was opened, from ", stamp_.size, " to ",
                                    now.size, " bytes"));
    }
    if (now != stamp_) ThrowArtifactError(path_, "has changed since it was opened; open it again");
  }

  fs::path path_;
  fs::path location_;  // Absolute, so that it can be reopened after a chdir.
  FileStamp stamp_;
};

}  // namespace

std::shared_ptr<const File> File::Open(const fs::path& path) {
  return std::make_shared<const PooledFile>(path);
}

std::int64_t FileBytesRead() { return file_bytes_read; }

bool AnyOpenFileChanged() {
  return FilePool::Instance().Any([](const PooledFile* file) { return file->HasChanged(); });
}

}  // namespace ckptest::detail
