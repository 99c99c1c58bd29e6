// A progress bar for one stage of the work:
//
//   const Progress progress("comparing", bytes);
//   return CompareTensors(actual, reference);
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>

namespace ckptest::detail::cli {

// It follows FileBytesRead(). It shows only if standard error is a terminal, and only once the
// command has run for a second. It is wiped when the object goes.
class Progress {
 public:
  // With no estimate of the bytes that the stage will read, it shows only the count and the rate.
  explicit Progress(std::string stage, std::int64_t expected_bytes = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

 private:
  void DrawUntilDone();
  std::string Status(std::size_t width) const;

  const std::string stage_;
  const std::int64_t expected_bytes_;
  const std::int64_t bytes_before_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  std::condition_variable finished_;
  bool done_ = false;
  std::thread painter_;
};

}  // namespace ckptest::detail::cli
