#include "io/disk/descriptor_pool.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace ckptest::detail {
namespace {

constexpr std::size_t kMostPooledDescriptors = 20;

struct DescriptorPool {
  struct Slot {
    const File* file;
    DescriptorPtr descriptor;
  };

  std::mutex mutex;
  std::vector<Slot> recent;            // The latest is first.
  std::atomic<std::int64_t> open = 0;  // Those too that only a read still holds.
};

// Never destroyed, since static Checkpoints may outlive any other static.
DescriptorPool& ThePool() {
  static DescriptorPool* const pool = [] {
    // A fork while another thread holds the lock would leave it locked in the child for good.
    const auto in_child = [] {
      ThePool().open = std::ssize(ThePool().recent);  // The parent's reads will never end here.
      ThePool().mutex.unlock();
    };
    pthread_atfork([] { ThePool().mutex.lock(); }, [] { ThePool().mutex.unlock(); }, in_child);
    return new DescriptorPool;
  }();
  return *pool;
}

// The other half is the host program's, and is for listing folders and writing reports.
std::int64_t ShareOfDescriptors() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<std::int64_t>(std::clamp<rlim_t>(limit.rlim_cur / 2, 1, 1 << 20));
}

bool TryToMakeRoom(DescriptorPool& pool) {
  const std::int64_t share = ShareOfDescriptors();
  const auto take_one = [&] {
    std::int64_t open = pool.open;
    while (open < share && !pool.open.compare_exchange_weak(open, open + 1)) {
    }
    return open < share;
  };
  if (take_one()) return true;
  const std::lock_guard lock(pool.mutex);
  while (pool.open >= share && !pool.recent.empty()) pool.recent.pop_back();
  return take_one();
}

}  // namespace

DescriptorPtr OpenDescriptor(const std::function<int()>& open) {
  auto slot = std::make_unique<int>(-1);
  while (!TryToMakeRoom(ThePool())) std::this_thread::sleep_for(std::chrono::microseconds(100));
  const std::shared_ptr<int> descriptor(slot.release(), [](const int* fd) {
    if (*fd >= 0) close(*fd);
    delete fd;
    --ThePool().open;
  });
  *descriptor = open();
  return descriptor;
}

void PoolDescriptor(const File* file, DescriptorPtr descriptor) {
  DescriptorPool& pool = ThePool();
  DescriptorPtr oldest;  // It is closed once the lock is free.
  const std::lock_guard lock(pool.mutex);
  if (pool.recent.size() == kMostPooledDescriptors) {
    oldest = std::move(pool.recent.back().descriptor);
    pool.recent.pop_back();
  }
  pool.recent.insert(pool.recent.begin(), {file, std::move(descriptor)});
}

DescriptorPtr FindPooledDescriptor(const File* file) {
  DescriptorPool& pool = ThePool();
  const std::lock_guard lock(pool.mutex);
  const auto slot = std::find_if(pool.recent.begin(), pool.recent.end(),
                                 [&](const auto& other) { return other.file == file; });
  if (slot == pool.recent.end()) return nullptr;
  std::rotate(pool.recent.begin(), slot, slot + 1);
  return pool.recent.front().descriptor;
}

void DropPooledDescriptor(const File* file) {
  DescriptorPool& pool = ThePool();
  const std::lock_guard lock(pool.mutex);
  std::erase_if(pool.recent, [&](const auto& slot) { return slot.file == file; });
}

}  // namespace ckptest::detail
