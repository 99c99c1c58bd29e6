#include "io/file.h"

#include "io/read_watch.h"
#include "io/store.h"

namespace ckptest::detail {
namespace {

std::atomic<std::int64_t> file_bytes_read = 0;

}  // namespace

FilePtr File::Open(const std::filesystem::path& path) { return StoreOf(path).Open(path); }

void File::AfterRead() const {
  ReadWatch* const watch = ReadWatch::Current();
  if (watch == nullptr) return RequireUnchanged();
  // All but the first read of a pass stop here, and take no lock.
  if (last_watch_.load(std::memory_order_relaxed) == watch->id()) return;
  watch->Add(shared_from_this());
  last_watch_.store(watch->id(), std::memory_order_relaxed);
}

std::int64_t FileBytesRead() { return file_bytes_read; }
void AddFileBytesRead(std::int64_t count) { file_bytes_read += count; }

}  // namespace ckptest::detail
