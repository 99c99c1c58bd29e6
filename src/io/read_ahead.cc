#include "io/read_ahead.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "io/distant_file.h"
#include "io/fetch_plan.h"
#include "io/scratch_buffer.h"

namespace ckptest::detail {

// Requests are started in order, each once its place in a ring of memory is free. The ring holds a
// whole wave, so the earliest unfinished step can always get its bytes.
class ReadAhead::Fetchers {
 public:
  struct RunningStep {
    Fetchers* fetchers;
    std::size_t step;
  };

  static thread_local RunningStep running;

  Fetchers(FetchPlan plan, std::size_t step_count) : plan_(std::move(plan)) {
    std::int64_t end = 0;
    for (const WantedRange& request : plan_.requests()) {
      const std::int64_t length = request.end - request.begin;
      if (end % kRingBytes + length > kRingBytes) end += kRingBytes - end % kRingBytes;
      slots_.push_back({end, end + length});
      end += length;
    }
    for (std::size_t step = 0; step < step_count; ++step) {
      for (const std::size_t request : plan_.RequestsOf(step)) ++slots_[request].users;
    }
    ring_ = memory_.Reserve(std::min(end, kRingBytes));
  }

  ~Fetchers() {
    Abandon(nullptr);
    for (std::thread& thread : threads_) thread.join();
  }

  // False if the system has no thread to give.
  bool Start() {
    try {
      while (threads_.size() < std::min<std::size_t>(kConnections, slots_.size())) {
        threads_.emplace_back(&Fetchers::FetchInTurn, this);
      }
    } catch (const std::system_error&) {
      // Those that started do all the work.
    }
    return !threads_.empty();
  }

  std::int64_t Take(std::size_t step, const DistantFile& file, std::int64_t offset,
                    std::span<std::byte> out) {
    const std::optional<std::size_t> request = plan_.Find(step, file, offset);
    if (!request) return 0;
    Slot& slot = slots_[*request];
    std::unique_lock lock(mutex_);
    if (slot.users == 0) return 0;
    ++slot.users;  // This step may not be among them.
    arrival_.wait(lock, [&] { return slot.has_arrived || failure_; });
    if (!slot.has_arrived) std::rethrow_exception(failure_);
    lock.unlock();
    const auto held = BytesIn(slot).subspan(offset - plan_.requests()[*request].begin);
    const std::int64_t count = std::min(std::ssize(held), std::ssize(out));
    std::copy_n(held.data(), count, out.data());
    lock.lock();
    --slot.users;
    FreeUsedSlots();
    return count;
  }

  void Finish(std::size_t step) {
    const std::lock_guard lock(mutex_);
    for (const std::size_t request : plan_.RequestsOf(step)) --slots_[request].users;
    FreeUsedSlots();
  }

  void Abandon(const std::exception_ptr& failure) {
    const std::lock_guard lock(mutex_);
    if (!abandoned_.exchange(true)) failure_ = failure;
    arrival_.notify_all();
    room_.notify_all();
  }

 private:
  static constexpr std::int64_t kRingBytes =
      FetchPlan::kLargestWave + 2 * FetchPlan::kLongestRequest;

  // Where a request's bytes go, counted on through every turn of the ring.
  struct Slot {
    std::int64_t begin;
    std::int64_t end;
    int users = 0;
    bool has_arrived = false;
  };

  std::span<std::byte> BytesIn(const Slot& slot) const {
    return ring_.subspan(slot.begin % kRingBytes, slot.end - slot.begin);
  }

  bool NextHasRoom() const { return slots_[next_].end - slots_[oldest_].begin <= kRingBytes; }

  void FreeUsedSlots() {
    const std::size_t before = oldest_;
    while (oldest_ < next_ && slots_[oldest_].has_arrived && slots_[oldest_].users == 0) ++oldest_;
    if (oldest_ > before) room_.notify_all();
  }

  void FetchInTurn() try {
    std::unique_lock lock(mutex_);
    while (true) {
      room_.wait(lock, [&] { return abandoned_ || next_ == slots_.size() || NextHasRoom(); });
      if (abandoned_ || next_ == slots_.size()) return;
      const WantedRange& request = plan_.requests()[next_];
      Slot& slot = slots_[next_++];
      if (slot.users > 0) {
        lock.unlock();
        request.file->Fetch(request.begin, BytesIn(slot), &abandoned_);
        lock.lock();
      }
      slot.has_arrived = true;
      arrival_.notify_all();
      FreeUsedSlots();
    }
  } catch (...) {
    Abandon(std::current_exception());
  }

  const FetchPlan plan_;
  ScratchBuffer memory_;
  std::span<std::byte> ring_;
  std::vector<std::thread> threads_;
  std::atomic<bool> abandoned_ = false;

  std::mutex mutex_;
  std::condition_variable arrival_;
  std::condition_variable room_;
  std::vector<Slot> slots_;  // One for each request.
  std::size_t oldest_ = 0;   // The first whose memory is still needed.
  std::size_t next_ = 0;     // The first that has not been started.
  std::exception_ptr failure_;
};

thread_local ReadAhead::Fetchers::RunningStep ReadAhead::Fetchers::running = {};

ReadAhead::ReadAhead(std::size_t step_count, const ForetellStep& foretell) {
  if (!DistantFile::AnyWasOpened()) return;
  FetchPlan plan(step_count, foretell);
  if (plan.requests().empty()) return;
  fetchers_ = std::make_unique<Fetchers>(std::move(plan), step_count);
  if (!fetchers_->Start()) fetchers_.reset();
}

ReadAhead::~ReadAhead() = default;

void ReadAhead::RunFetched(std::size_t step, const std::function<void()>& work) {
  const Fetchers::RunningStep outer = std::exchange(Fetchers::running, {fetchers_.get(), step});
  try {
    work();
  } catch (...) {
    Fetchers::running = outer;
    fetchers_->Abandon(std::current_exception());
    throw;
  }
  Fetchers::running = outer;
  fetchers_->Finish(step);
}

std::int64_t ReadAhead::Take(const DistantFile& file, std::int64_t offset,
                             std::span<std::byte> out) {
  const auto [fetchers, step] = Fetchers::running;
  return fetchers != nullptr ? fetchers->Take(step, file, offset, out) : 0;
}

}  // namespace ckptest::detail
