#include "io/distant_file.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>
#include <vector>

#include "io/fetch_plan.h"
#include "io/parallel.h"
#include "io/read_ahead.h"
#include "text/urls.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kLongestCachedFetch = 2 << 20;
constexpr std::int64_t kFetchCacheBytes = 16 << 20;
constexpr std::int64_t kLeastBlockCost = 2 << 10;  // This bounds the count of blocks to search.

std::atomic<bool> distant_file_was_opened = false;

struct FetchedBlock {
  const DistantFile* file;
  std::int64_t begin;
  std::vector<std::byte> bytes;

  std::int64_t end() const { return begin + std::ssize(bytes); }
  bool Holds(std::int64_t offset) const { return begin <= offset && offset < end(); }
};

using FetchedBlockPtr = std::shared_ptr<const FetchedBlock>;

class FetchCache {
 public:
  // Never destroyed, since a static may hold a file.
  static FetchCache& Shared() {
    static FetchCache* const cache = new FetchCache;
    return *cache;
  }

  // The block that holds `offset`, or else the nearest before it. Null if there is neither.
  FetchedBlockPtr AtOrBefore(const DistantFile* file, std::int64_t offset) {
    const std::lock_guard lock(mutex_);
    auto best = blocks_.end();
    for (auto each = blocks_.begin(); each != blocks_.end(); ++each) {
      if ((*each)->file != file || (*each)->begin > offset) continue;
      if (best == blocks_.end() || (*each)->end() > (*best)->end()) best = each;
    }
    if (best == blocks_.end()) return nullptr;
    if ((*best)->Holds(offset)) blocks_.splice(blocks_.begin(), blocks_, best);
    return *best;
  }

  void Add(FetchedBlockPtr block) {
    const std::lock_guard lock(mutex_);
    blocks_.push_front(std::move(block));
    std::int64_t room = kFetchCacheBytes;
    blocks_.remove_if([&](const FetchedBlockPtr& each) {
      return (room -= std::max<std::int64_t>(std::ssize(each->bytes), kLeastBlockCost)) < 0;
    });
  }

  void Forget(const DistantFile* file) {
    const std::lock_guard lock(mutex_);
    blocks_.remove_if([&](const FetchedBlockPtr& each) { return each->file == file; });
  }

 private:
  std::mutex mutex_;
  std::list<FetchedBlockPtr> blocks_;  // The latest used comes first.
};

FetchedBlockPtr FetchAndCache(const DistantFile& file, std::int64_t offset, std::int64_t length) {
  std::vector<std::byte> bytes(length);
  file.Fetch(offset, bytes, nullptr);
  auto block = std::make_shared<FetchedBlock>(FetchedBlock{&file, offset, std::move(bytes)});
  FetchCache::Shared().Add(block);
  return block;
}

class DistantCursor final : public ByteCursor {
 public:
  explicit DistantCursor(const DistantFile& file) : file_(file) {}

  void Read(std::int64_t offset, std::span<std::byte> out) override {
    while (!out.empty()) {
      std::int64_t count = ReadAhead::Take(file_, offset, out);
      if (count == 0) count = ReadUnforetold(offset, out);
      out = out.subspan(count);
      offset += count;
    }
  }

 private:
  std::int64_t ReadUnforetold(std::int64_t offset, std::span<std::byte> out) {
    if (!HasBlockAt(offset)) block_ = FetchCache::Shared().AtOrBefore(&file_, offset);
    if (!HasBlockAt(offset)) {
      if (std::ssize(out) > kLongestCachedFetch) {
        file_.Fetch(offset, out, nullptr);
        return std::ssize(out);
      }
      FetchBlock(offset, std::ssize(out));
    }
    const std::int64_t count = std::min<std::int64_t>(std::ssize(out), block_->end() - offset);
    std::copy_n(block_->bytes.data() + (offset - block_->begin), count, out.data());
    return count;
  }

  bool HasBlockAt(std::int64_t offset) const { return block_ && block_->Holds(offset); }

  // Blocks grow while each follows on the last, so that a long header takes few requests.
  void FetchBlock(std::int64_t offset, std::int64_t needed) {
    const bool follows = block_ && offset - block_->end() < 4 * DistantFile::kShortestFetch;
    const std::int64_t ahead = follows ? 2 * std::ssize(block_->bytes) : 0;
    const std::int64_t length =
        std::clamp(std::max(needed, ahead), DistantFile::kShortestFetch, kLongestCachedFetch);
    block_ = FetchAndCache(file_, offset, std::min(length, file_.size() - offset));
  }

  const DistantFile& file_;
  FetchedBlockPtr block_;
};

}  // namespace

DistantFile::DistantFile() { distant_file_was_opened = true; }
DistantFile::~DistantFile() { FetchCache::Shared().Forget(this); }

bool DistantFile::AnyWasOpened() { return distant_file_was_opened; }

std::unique_ptr<ByteCursor> DistantFile::OpenCursor() const {
  return std::make_unique<DistantCursor>(*this);
}

void DistantFile::Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const {
  const std::int64_t end = std::min(offset + length, size());
  if (offset < end) forecast.push_back({this, offset, end});
}

void DistantFile::RememberHead(std::span<const std::byte> head) const {
  std::vector<std::byte> bytes(head.begin(), head.end());
  FetchCache::Shared().Add(std::make_shared<FetchedBlock>(FetchedBlock{this, 0, std::move(bytes)}));
}

void ForEachAtOnce(std::size_t count, const std::function<void(std::size_t)>& body) {
  thread_local bool is_inside = false;
  const ThreadLimit limit(is_inside ? 1 : kConnections);
  ParallelFor(count, [&](std::size_t index, int) {
    struct Restore {
      bool outer;
      ~Restore() { is_inside = outer; }
    } const restore = {std::exchange(is_inside, is_inside || count > 1)};
    body(index);
  });
}

void ForEachIn(const std::filesystem::path& folder, std::size_t count,
               const std::function<void(std::size_t)>& body) {
  if (IsUrl(folder)) return ForEachAtOnce(count, body);
  for (std::size_t index = 0; index < count; ++index) body(index);
}

void FetchIntoCache(const Forecast& forecast) {
  if (forecast.empty()) return;
  const FetchPlan plan(1, [&](std::size_t, Forecast& all) { all = forecast; });
  Forecast missing;
  std::int64_t room = kFetchCacheBytes / 2;
  for (const WantedRange& range : plan.requests()) {
    if ((room -= std::max(range.end - range.begin, kLeastBlockCost)) < 0) break;
    const FetchedBlockPtr known = FetchCache::Shared().AtOrBefore(range.file, range.begin);
    if (!known || known->end() < range.end) missing.push_back(range);
  }
  ForEachAtOnce(missing.size(), [&](std::size_t i) {
    FetchAndCache(*missing[i].file, missing[i].begin, missing[i].end - missing[i].begin);
  });
}

}  // namespace ckptest::detail
