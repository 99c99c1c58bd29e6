#include "io/atomic_write.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <utility>

#include "io/file.h"
#include "text/text.h"
#include "text/urls.h"

namespace ckptest::detail {
namespace {

[[noreturn]] void ThrowCannotWrite(const std::filesystem::path& path, int error) {
  ThrowArtifactError(
      path, "cannot be written: " + (error == ENOENT ? "its folder does not exist"
                                                     : std::generic_category().message(error)));
}

// Holds back the signals that end a process, until the temporary file is renamed or removed.
class DeferredSignals {
 public:
  DeferredSignals() {
    sigset_t deferred;
    sigemptyset(&deferred);
    for (const int signal : kDeferred) sigaddset(&deferred, signal);
    pthread_sigmask(SIG_BLOCK, &deferred, &previous_);
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

  // Whether one is waiting that will end the process, so that a long write should give up.
  bool AreFatal() const {
    sigset_t pending;
    sigpending(&pending);
    return std::ranges::any_of(kDeferred, [&](int signal) {
      struct sigaction action = {};
      return sigismember(&pending, signal) == 1 && sigismember(&previous_, signal) == 0 &&
             sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_DFL;
    });
  }

 private:
  static constexpr int kDeferred[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ};

  sigset_t previous_;
};

// A temporary file in the target's folder, which goes with the object unless it was published.
class DraftFile {
 public:
  // Errors name `shown`, the path as the caller gave it.
  DraftFile(std::filesystem::path target, std::filesystem::path shown)
      : target_(std::move(target)), shown_(std::move(shown)) {
    static std::atomic<unsigned> drafts = 0;
    do {
      path_ = target_.parent_path() / Cat(".ckptest-", getpid(), "-", drafts++, ".tmp");
      descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor_ < 0 && errno == EEXIST);
    Require(descriptor_ >= 0);
  }
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile() {
    if (descriptor_ >= 0) close(descriptor_);
    unlink(path_.c_str());
  }

  void Fill(const std::function<void(const WriteAt&)>& fill) {
    if (struct stat old = {}; stat(target_.c_str(), &old) == 0) {
      fchmod(descriptor_, old.st_mode & 0777);  // Some file systems have no permissions to keep.
    }
    fill([this](std::int64_t offset, std::string_view bytes) { Write(offset, bytes); });
    Require(fsync(descriptor_) == 0 || errno == EINVAL);
    Require(close(std::exchange(descriptor_, -1)) == 0);
  }

  void Publish() {
    Require(std::rename(path_.c_str(), target_.c_str()) == 0);
    SyncFolder();
  }

  bool PublishIfAbsent() {
    if (link(path_.c_str(), target_.c_str()) == 0) {
      SyncFolder();
    } else if (errno == EEXIST) {
      return false;
    } else {
      Publish();  // This file system has no hard links, so the caller's own look has to do.
    }
    return true;
  }

 private:
  void Require(bool succeeded) const {
    if (!succeeded) ThrowCannotWrite(shown_, errno);
  }

  void Write(std::int64_t offset, std::string_view bytes) const {
    if (deferred_.AreFatal()) ThrowCannotWrite(shown_, EINTR);
    while (!bytes.empty()) {
      const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
      Require(written >= 0 || errno == EINTR);
      if (written < 0) continue;
      bytes.remove_prefix(static_cast<std::size_t>(written));
      offset += written;
    }
  }

  // The file is in place by now, so a folder that cannot be synced is no reason to fail.
  void SyncFolder() const {
    const std::filesystem::path folder = target_.has_parent_path() ? target_.parent_path() : ".";
    if (const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC); descriptor >= 0) {
      fsync(descriptor);
      close(descriptor);
    }
  }

  DeferredSignals deferred_;
  std::filesystem::path target_;
  std::filesystem::path shown_;
  std::filesystem::path path_;
  int descriptor_ = -1;
};

// What a rename must replace for `path` to show the new content.
std::filesystem::path FileToReplace(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (!std::filesystem::exists(status)) return path;
  if (std::filesystem::is_directory(status)) {
    ThrowArtifactError(path, "cannot be written: it is a directory");
  }
  if (!std::filesystem::is_regular_file(status)) {
    ThrowArtifactError(path, "cannot be written: it is not a regular file");
  }
  std::filesystem::path resolved = std::filesystem::canonical(path, error);
  if (error) ThrowCannotWrite(path, error.value());
  return resolved;
}

}  // namespace

void RequireLocalOutput(const std::filesystem::path& path) {
  if (IsUrl(path)) throw UsageError(PathText(path) + " is a URL, and only local files are written");
}

void WriteAtomically(const std::filesystem::path& path, std::string_view content) {
  WriteAtomically(path, [&](const WriteAt& write) { write(0, content); });
}

void WriteAtomically(const std::filesystem::path& path,
                     const std::function<void(const WriteAt&)>& fill) {
  RequireLocalOutput(path);
  DraftFile draft(FileToReplace(path), path);
  draft.Fill(fill);
  draft.Publish();
}

bool CreateAtomically(const std::filesystem::path& path, std::string_view content) {
  RequireLocalOutput(path);
  if (struct stat existing = {}; lstat(path.c_str(), &existing) == 0) return false;
  DraftFile draft(path, path);
  draft.Fill([&](const WriteAt& write) { write(0, content); });
  return draft.PublishIfAbsent();
}

}  // namespace ckptest::detail
