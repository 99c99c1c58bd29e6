#include "io/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "ckptest/error.h"
#include "io/cpu_quota.h"
#include "io/read_watch.h"
#include "text/numbers.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

thread_local std::optional<int> thread_limit;

int UsableCores() {
  static const int quota = std::min(CgroupCoreQuota().value_or(kMostThreads), kMostThreads);
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    return std::clamp(CPU_COUNT(&allowed), 1, quota);
  }
#endif
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, quota);
}

int ParseThreadCount(std::string_view text) {
  const int count = ParseNumber<int>(text).value_or(0);
  if (count < 1 || count > kMostThreads) {
    throw UsageError(
        Cat("CKPTEST_THREADS is ", Quoted(text), "; it must be a number from 1 to ", kMostThreads));
  }
  return count;
}

class SharedLoop {
 public:
  SharedLoop(std::size_t count, const std::function<void(std::size_t, int)>& body)
      : count_(count), body_(body) {}

  void Work(int worker) {
    const ReadWatch::Scope scope(watch_);
    const ThreadLimit no_more_threads(1);
    for (std::size_t index = next_++; index < count_; index = next_++) {
      try {
        body_(index, worker);
      } catch (...) {
        Fail(index);
      }
    }
  }

  void RethrowFailure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void Fail(std::size_t index) {
    next_ = count_;
    const std::lock_guard lock(mutex_);
    if (failure_ && failed_index_ < index) return;
    failure_ = std::current_exception();
    failed_index_ = index;
  }

  std::size_t count_;
  const std::function<void(std::size_t, int)>& body_;
  ReadWatch* watch_ = ReadWatch::Current();
  std::atomic<std::size_t> next_ = 0;
  std::mutex mutex_;
  std::exception_ptr failure_;
  std::size_t failed_index_ = 0;
};

}  // namespace

ThreadLimit::ThreadLimit(std::optional<int> count) : previous_(thread_limit) {
  if (count) thread_limit = count;
}

ThreadLimit::~ThreadLimit() { thread_limit = previous_; }

int ThreadCount() {
  if (thread_limit) return *thread_limit;
  const char* setting = std::getenv("CKPTEST_THREADS");
  return setting != nullptr && *setting != '\0' ? ParseThreadCount(setting) : UsableCores();
}

void ParallelFor(std::size_t count, const std::function<void(std::size_t, int)>& body,
                 int max_workers) {
  const auto workers = std::min<std::size_t>(count, std::min(ThreadCount(), max_workers));
  if (workers <= 1) {
    for (std::size_t index = 0; index < count; ++index) body(index, 0);
    return;
  }
  SharedLoop loop(count, body);
  std::vector<std::thread> threads;
  threads.reserve(workers);
  try {
    for (int worker = 1; worker < static_cast<int>(workers); ++worker) {
      threads.emplace_back(&SharedLoop::Work, &loop, worker);
    }
  } catch (const std::exception&) {
    // The system has no more threads or memory to give; those that started do all the work.
  }
  loop.Work(0);
  for (std::thread& thread : threads) thread.join();
  loop.RethrowFailure();
}

}  // namespace ckptest::detail
