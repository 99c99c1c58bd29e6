#include "io/spill.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "ckptest/error.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kRecordsPerPage = 256;
constexpr std::size_t kBytesKeptInMemory = 8 << 20;

// Not tmpfile(), which ignores TMPDIR.
std::FILE* OpenNamelessFile() {
  std::error_code no_folder;
  std::string path = std::filesystem::temp_directory_path(no_folder) / "ckptest-XXXXXX";
  const int descriptor = no_folder ? -1 : mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  unlink(path.c_str());
  return fdopen(descriptor, "r+");
}

}  // namespace

std::size_t Spill::Append(std::span<const std::byte> record) {
  if (count_ % kRecordsPerPage == 0) {
    if (count_ * record_bytes_ > kBytesKeptInMemory && TryToStore(pages_.size() - 1))
      pages_.back() = std::vector<std::byte>();
    pages_.emplace_back();
  }
  pages_.back().insert(pages_.back().end(), record.begin(), record.end());
  return count_++;
}

bool Spill::TryToStore(std::size_t page) {
  const std::vector<std::byte>& bytes = pages_[page];
  // A write past this limit would end the process.
  if (rlimit limit = {};
      getrlimit(RLIMIT_FSIZE, &limit) != 0 || (page + 1) * bytes.size() > limit.rlim_cur)
    return false;
  if (!file_) file_.reset(OpenNamelessFile());
  return file_ && pwrite(fileno(file_.get()), bytes.data(), bytes.size(),
                         static_cast<off_t>(page * bytes.size())) == std::ssize(bytes);
}

void Spill::Read(std::size_t number, std::span<std::byte> record) const {
  if (const std::vector<std::byte>& page = pages_[number / kRecordsPerPage]; !page.empty()) {
    std::copy_n(page.data() + number % kRecordsPerPage * record_bytes_, record_bytes_,
                record.data());
    return;
  }
  const auto offset = static_cast<off_t>(number * record_bytes_);
  const ssize_t got = pread(fileno(file_.get()), record.data(), record_bytes_, offset);
  if (got == std::ssize(record)) return;
  throw IoError("a file in the temporary folder (TMPDIR) cannot be read back: " +
                std::generic_category().message(got < 0 ? errno : EIO));
}

}  // namespace ckptest::detail
