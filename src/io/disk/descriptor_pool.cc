#include "io/disk/descriptor_pool.h"

#include <pthread.h>

#include <algorithm>
#include <cstddef>
#include <mutex>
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
  std::vector<Slot> recent;  // The latest is first.
};

// Never destroyed, since static Checkpoints may outlive any other static.
DescriptorPool& ThePool() {
  static DescriptorPool* const pool = [] {
    // A fork while another thread holds the lock would leave it locked in the child for good.
    const auto unlock = [] { ThePool().mutex.unlock(); };
    pthread_atfork([] { ThePool().mutex.lock(); }, unlock, unlock);
    return new DescriptorPool;
  }();
  return *pool;
}

}  // namespace

void PoolDescriptor(const File* file, DescriptorPtr descriptor) {
  DescriptorPool& pool = ThePool();
  const std::lock_guard lock(pool.mutex);
  if (pool.recent.size() == kMostPooledDescriptors) pool.recent.pop_back();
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
