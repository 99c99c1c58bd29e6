// One GET and its reply. It follows no redirect, tries nothing twice, and judges nothing.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "io/http/url.h"

namespace ckptest::detail {

// The most that is taken of a reply that is not a range.
inline constexpr std::int64_t kLongestWholeReply = 16 << 20;

struct HttpRequest {
  Url url;
  std::string token = {};
  // The range that is asked for, and where it goes. If `into` is empty, the reply is a text.
  std::int64_t offset = 0;
  std::span<std::byte> into = {};
  bool wants_only_headers = false;
  const std::atomic<bool>* abandoned = nullptr;
};

enum class TransferEnd : std::uint8_t {
  kComplete,
  kTooLong,      // The body is longer than the range, or than kLongestWholeReply.
  kInterrupted,  // By a reset or a stall, for example. Another try may work.
  kUnreachable,  // No connection was made.
  kImpossible,   // The certificate is not valid, for example.
};

struct HttpReply {
  Url url;                                          // That gave this reply.
  int status = 0;                                   // 0 if there was no reply.
  std::map<std::string, std::string> headers = {};  // Those that this folder knows, by name.
  // Of a 200 or a 206. A 200 is the whole file, of which `into` is given only its own part.
  std::int64_t body_bytes = 0;
  std::string text = {};
  TransferEnd end = TransferEnd::kComplete;
  std::string failure = {};  // libcurl's words for that end, escaped. They name a host at most.

  std::string Header(const std::string& name) const;  // Empty if it is absent.
};

HttpReply Exchange(const HttpRequest& request);

// Empty if the variable is not set.
std::string EnvironmentText(const char* name);

}  // namespace ckptest::detail
