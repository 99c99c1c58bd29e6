#include "io/http/retries.h"

#include <curl/curl.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <string_view>
#include <thread>
#include <utility>

#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr int kMostTries = 7;
constexpr int kMostTriesToConnect = 4;  // The usual reason is a misspelt host, or no network.
// The Hub counts requests in windows of five minutes.
constexpr std::chrono::seconds kLongestAskedWait{330};
constexpr std::chrono::milliseconds kTimeBetweenLooks{20};

std::string StatusText(int status) {
  constexpr std::pair<int, std::string_view> kNames[] = {{400, "Bad Request"},
                                                         {401, "Unauthorized"},
                                                         {403, "Forbidden"},
                                                         {404, "Not Found"},
                                                         {410, "Gone"},
                                                         {416, "Range Not Satisfiable"},
                                                         {429, "Too Many Requests"},
                                                         {500, "Internal Server Error"},
                                                         {502, "Bad Gateway"},
                                                         {503, "Service Unavailable"},
                                                         {504, "Gateway Timeout"}};
  for (const auto& [known, name] : kNames) {
    if (known == status) return Cat(status, " (", name, ')');
  }
  return Cat(status);
}

}  // namespace

bool IsPassingFault(const HttpReply& reply) {
  if (reply.status >= 300) return reply.status == 408 || reply.status == 429 || reply.status >= 500;
  return reply.end == TransferEnd::kInterrupted || reply.end == TransferEnd::kUnreachable;
}

std::optional<std::chrono::seconds> WaitAskedFor(const HttpReply& reply) {
  const auto seconds = [](long count) {
    return std::chrono::seconds(std::clamp(count, 0L, 1L << 30));
  };
  if (const std::string after = reply.Header("Retry-After"); !after.empty()) {
    char* end = nullptr;
    if (const long count = std::strtol(after.c_str(), &end, 10); *end == '\0')
      return seconds(count);
    if (const std::time_t date = curl_getdate(after.c_str(), nullptr); date >= 0) {
      return seconds(date - std::time(nullptr));
    }
  }
  // Of several limits, as in "api";r=9;t=50, "resolvers";r=0;t=7, it is the one that is used up.
  const std::string limits = reply.status == 429 ? reply.Header("RateLimit") : "";
  const std::size_t used_up = limits.find("r=0");
  const std::size_t time = limits.find("t=", used_up != limits.npos ? used_up : 0);
  if (time == limits.npos) return std::nullopt;
  return seconds(std::strtol(&limits[time + 2], nullptr, 10));
}

std::string FaultText(const HttpReply& reply) {
  const std::string host = Escape(reply.url.host);
  if (reply.status >= 300 || reply.failure.empty()) {
    return Cat(host, " answers ", StatusText(reply.status));
  }
  return Cat(reply.status == 0 ? "there is no answer from " : "the answer breaks off from ", host,
             ": ", reply.failure);
}

void Retries::WaitAfter(const HttpReply& reply, const HttpRequest& request) {
  if (++tries_ >= (reply.end == TransferEnd::kUnreachable ? kMostTriesToConnect : kMostTries)) {
    ThrowIoError(path_, Cat("cannot be fetched in ", tries_, " tries: ", FaultText(reply)));
  }
  const std::optional<std::chrono::seconds> asked = WaitAskedFor(reply);
  if (asked > kLongestAskedWait) {
    ThrowIoError(path_, Cat("cannot be fetched: ", FaultText(reply), ", and asks for a wait of ",
                            Count(asked->count(), "second")));
  }
  using Clock = std::chrono::steady_clock;
  const Clock::time_point until =
      Clock::now() + (asked ? *asked + first_retry_wait : first_retry_wait * (1 << (tries_ - 1)));
  do {
    if (request.abandoned != nullptr && *request.abandoned) {
      ThrowIoError(path_, "cannot be fetched: " + FaultText(reply));
    }
    std::this_thread::sleep_until(std::min(until, Clock::now() + kTimeBetweenLooks));
  } while (Clock::now() < until);
}

}  // namespace ckptest::detail
