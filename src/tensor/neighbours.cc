#include "tensor/neighbours.h"

#include <algorithm>
#include <span>

#include "io/distant_file.h"
#include "io/float_environment.h"
#include "io/parallel.h"
#include "io/read_watch.h"
#include "io/scratch_buffer.h"
#include "tensor/data.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kLargestSmallTensor = 64 << 10;  // Of any dtype, that is one chunk.
constexpr std::int64_t kBytesAtOnce = 128 << 10;
constexpr std::size_t kPairsPerTask = 128;

std::int64_t InWholeLines(std::int64_t bytes) { return (bytes + 63) / 64 * 64; }

bool IsSmallAndLocal(const ByteSource& bytes) {
  const ByteSource* whole = bytes.base().source;
  return bytes.size() > 0 && bytes.size() <= kLargestSmallTensor &&
         dynamic_cast<const File*>(whole) != nullptr &&
         !(DistantFile::AnyWasOpened() && dynamic_cast<const DistantFile*>(whole) != nullptr);
}

}  // namespace

// One thread's cursor and buffer for one side.
class alignas(64) SmallPairs::Reader {
 public:
  // Each tensor starts on a new cache line. Those that lie end to end take one read.
  const std::byte* Read(std::span<const Pair> pairs, int side) {
    const std::span<std::byte> buffer = buffer_.Reserve(kBytesAtOnce);
    std::int64_t filled = 0;
    for (auto pair = pairs.begin(); pair != pairs.end();) {
      const Base start = pair->places[side];
      std::int64_t length = (pair++)->bytes[side];
      while (pair != pairs.end() && length % 64 == 0 &&
             pair->places[side] == Base{start.source, start.offset + length}) {
        length += (pair++)->bytes[side];
      }
      if (std::exchange(source_, start.source) != start.source) cursor_ = source_->OpenCursor();
      cursor_->Read(start.offset, buffer.subspan(filled, length));
      filled += InWholeLines(length);
    }
    return buffer.data();
  }

 private:
  const ByteSource* source_ = nullptr;
  std::unique_ptr<ByteCursor> cursor_;
  ScratchBuffer buffer_;
};

bool SmallPairs::TryAdd(const Tensor& left, const Tensor& right, std::size_t id) {
  const ByteSource& ours = *BytesOf(left);
  const ByteSource& theirs = *BytesOf(right);
  if (!IsSmallAndLocal(ours) || !IsSmallAndLocal(theirs)) return false;
  pairs_.push_back(
      {{ours.base(), theirs.base()},
       {static_cast<std::int32_t>(ours.size()), static_cast<std::int32_t>(theirs.size())},
       static_cast<std::int32_t>(left.size()),
       static_cast<std::uint32_t>(id)});
  return true;
}

void SmallPairs::Read(const std::function<void(std::size_t, const Chunk&)>& absorb) {
  std::vector<Pair> pairs = std::move(pairs_);
  std::ranges::sort(pairs, {}, [](const Pair& pair) { return pair.places[0]; });
  std::vector<std::array<Reader, 2>> readers(ThreadCount());
  const auto run_task = [&](std::size_t task, int worker) {
    std::span<const Pair> rest = std::span(pairs).subspan(task * kPairsPerTask);
    for (rest = rest.first(std::min(rest.size(), kPairsPerTask)); !rest.empty();) {
      std::size_t count = 0;
      for (std::int64_t room = kBytesAtOnce; count < rest.size(); ++count) {
        if ((room -= InWholeLines(std::ranges::max(rest[count].bytes))) < 0) break;
      }
      std::array next = {readers[worker][0].Read(rest.first(count), 0),
                         readers[worker][1].Read(rest.first(count), 1)};
      for (const Pair& pair : rest.first(count)) {
        const std::array<std::span<const std::byte>, 2> bytes = {std::span(next[0], pair.bytes[0]),
                                                                 std::span(next[1], pair.bytes[1])};
        absorb(pair.id, {0, pair.values, bytes, worker});
        for (const int side : {0, 1}) next[side] += InWholeLines(pair.bytes[side]);
      }
      rest = rest.subspan(count);
    }
  };
  const DefaultFloatEnvironment environment;
  WatchingReads([&] { ParallelFor((pairs.size() + kPairsPerTask - 1) / kPairsPerTask, run_task); });
}

}  // namespace ckptest::detail
