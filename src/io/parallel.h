// Threads. They are started for each loop and joined before it returns, so nothing is left running
// at a fork or in a death test.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

namespace ckptest::detail {

inline constexpr int kMostThreads = 1024;

// Sets this thread's ThreadCount() while it lives, unless it is given no count.
class ThreadLimit {
 public:
  explicit ThreadLimit(std::optional<int> count);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  std::optional<int> previous_;
};

// The ThreadLimit, which inside a ParallelFor is 1; or else $CKPTEST_THREADS; or else the cores
// that this process may use.
int ThreadCount();

// Calls body(index, worker) for each index below `count`, handing them out in ascending order.
// `worker` is below min(ThreadCount(), max_workers), and no two calls with the same one overlap.
// Once a call throws no more start, and the exception of the lowest index reaches the caller.
void ParallelFor(std::size_t count, const std::function<void(std::size_t, int)>& body,
                 int max_workers = 1 << 20);

}  // namespace ckptest::detail
