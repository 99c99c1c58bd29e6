#include "io/http/connections.h"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <new>
#include <optional>
#include <utility>

#include "io/distant_file.h"

namespace ckptest::detail {
namespace {

// One of the threads that wait drives the transfers of all, until its own has ended.
class ConnectionPool {
 public:
  // A forked child must not talk on its parent's connections, nor close them.
  static ConnectionPool& OfThisProcess() {
    static std::atomic<ConnectionPool*> latest = nullptr;
    ConnectionPool* pool = latest;
    while (pool == nullptr || pool->process_ != getpid()) {
      auto* const fresh = new ConnectionPool(pool);
      if (latest.compare_exchange_strong(pool, fresh)) return *fresh;
      delete fresh;
    }
    return *pool;
  }

  ~ConnectionPool() { curl_multi_cleanup(multi_); }

  CURLcode Perform(CURL* handle) {
    Transfer transfer = {handle};
    curl_easy_setopt(handle, CURLOPT_PRIVATE, &transfer);
    std::unique_lock lock(mutex_);
    transfer.earlier = std::exchange(arrivals_, &transfer);
    curl_multi_wakeup(multi_);
    change_.wait(lock, [&] { return transfer.result || !is_driven_; });
    if (transfer.result) return *transfer.result;
    is_driven_ = true;
    while (!transfer.result) Drive(lock);
    is_driven_ = false;
    change_.notify_all();
    return *transfer.result;
  }

  ConnectionPool* const of_parent;  // So that leak checkers can still reach it.

 private:
  struct Transfer {
    CURL* handle;
    Transfer* earlier = nullptr;
    std::optional<CURLcode> result = {};
  };

  explicit ConnectionPool(ConnectionPool* inherited) : of_parent(inherited) {
    if (multi_ == nullptr) throw std::bad_alloc();
    curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, 2L * kConnections);
  }

  void Drive(std::unique_lock<std::mutex>& lock) {
    for (; arrivals_ != nullptr; arrivals_ = arrivals_->earlier) {
      if (curl_multi_add_handle(multi_, arrivals_->handle) != CURLM_OK) {
        End(*arrivals_, CURLE_OUT_OF_MEMORY);
      }
    }
    lock.unlock();
    int count = 0;
    curl_multi_poll(multi_, nullptr, 0, 100, nullptr);
    curl_multi_perform(multi_, &count);
    lock.lock();
    while (const CURLMsg* message = curl_multi_info_read(multi_, &count)) {
      char* transfer = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
      End(*reinterpret_cast<Transfer*>(transfer), message->data.result);
    }
  }

  void End(Transfer& transfer, CURLcode result) {
    curl_multi_remove_handle(multi_, transfer.handle);
    transfer.result = result;
    change_.notify_all();
  }

  const pid_t process_ = getpid();
  CURLM* const multi_ = curl_multi_init();
  std::mutex mutex_;
  std::condition_variable change_;
  Transfer* arrivals_ = nullptr;  // The latest of those that libcurl has not been given yet.
  bool is_driven_ = false;
};

}  // namespace

CURL* NewCurlHandle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* const handle = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (handle == nullptr) throw std::bad_alloc();
  return handle;
}

CURLcode PerformOnSharedConnections(CURL* handle) {
  return ConnectionPool::OfThisProcess().Perform(handle);
}

}  // namespace ckptest::detail
