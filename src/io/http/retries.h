// How long to go on with a request that fails for a reason that may pass.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include "io/http/exchange.h"

namespace ckptest::detail {

// Each further wait is twice as long. It is a variable so that tests need not wait.
inline std::chrono::milliseconds first_retry_wait{200};

// Whether it is a 408, a 429, a 5xx, a reset, a stall or a failure to connect.
bool IsPassingFault(const HttpReply& reply);

// What Retry-After asks for, or else the RateLimit of a 429.
std::optional<std::chrono::seconds> WaitAskedFor(const HttpReply& reply);

// "cdn.example.com answers 503 (Service Unavailable)", or why it did not answer in full.
std::string FaultText(const HttpReply& reply);

// The tries that one range or one text has left.
class Retries {
 public:
  explicit Retries(const std::filesystem::path& path) : path_(path) {}

  const std::filesystem::path& path() const { return path_; }  // That errors name.

  // Returns once it is time for the next try, or throws IoError if there is to be none.
  void WaitAfter(const HttpReply& reply, const HttpRequest& request);

 private:
  const std::filesystem::path& path_;
  int tries_ = 0;
};

}  // namespace ckptest::detail
