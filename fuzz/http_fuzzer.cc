// Fuzzes URLs and replies, without any connection. The first line is a URL. The second is the
// status and the length of the body, and the others are headers, as "Name: value". The header
// "Text" stands in for a body from the Hub.
#include <array>
#include <sstream>
#include <stdexcept>
#include <string>

#include "harness.h"
#include "io/http/get.h"
#include "io/http/hub_address.h"
#include "io/http/hub_replies.h"
#include "io/http/range_reply.h"
#include "text/urls.h"

namespace ckptest::fuzz {
namespace {

constexpr std::int64_t kAskedOffset = 100;
constexpr std::int64_t kAskedBytes = 50;

void Require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

detail::HttpReply ReplyOf(const detail::Url& url, std::string_view text) {
  detail::HttpReply reply = {url};
  std::istringstream lines{std::string(text)};
  std::uint16_t body_bytes = 0;
  lines >> reply.status >> body_bytes;
  reply.body_bytes = reply.status == 200 || reply.status == 206 ? body_bytes : 0;
  for (std::string name, value; std::getline(lines >> std::ws, name, ':');) {
    std::getline(lines >> std::ws, value);
    reply.headers[name] = value;
  }
  reply.text = reply.Header("Text");
  return reply;
}

void ExerciseHubReply(const detail::HttpReply& reply, const Path& path) {
  if (reply.url.path.find("/revision/") != std::string::npos) {
    detail::CommitIn(reply, path);
    return;
  }
  detail::HubListing listing;
  detail::AddListedEntries(reply, "onnx/", listing, path);
  for (const auto& [name, size] : listing) {
    Require(Path(name).filename() == name && name != "..", "a listed name stays in its folder");
    Require(size.value_or(0) >= 0, "no size is negative");
  }
  if (const auto next = detail::NextPage(reply.url, reply, path)) {
    Require(next->host == reply.url.host, "the next page is on the same host");
  }
}

void ExerciseReply(const detail::HttpReply& reply, const Path& path) {
  detail::WaitAskedFor(reply);
  detail::FaultText(reply);
  if (!reply.text.empty()) return ExerciseHubReply(reply, path);
  if (!detail::IsAboutTheContent(reply)) {
    const detail::Url target = detail::RedirectTarget(reply, path);
    Require(target.scheme == "https" || reply.url.scheme == "http", "https stays https");
    return;
  }
  std::array<std::byte, kAskedBytes> into = {};
  const detail::ReceivedRange range =
      detail::RangeIn(reply, {.url = reply.url, .offset = kAskedOffset, .into = into}, path);
  Require(range.bytes >= 0 && range.bytes <= kAskedBytes, "no more is taken than was asked for");
  Require(range.bytes == 0 || kAskedOffset + range.bytes <= range.version.size,
          "what is taken lies inside the file");
}

}  // namespace

void Fuzz(std::string_view input) {
  const auto [first_line, rest] = SplitFirstLine(input);
  const Path path = first_line;
  if (!detail::IsUrl(path)) return;
  if (const auto address = detail::HubAddress::Of(path)) {
    Require(detail::HubAddress::Of(address->path()).has_value(), "a Hub address can be read back");
  }
  if (const auto url = detail::Url::Parse(path)) ExerciseReply(ReplyOf(*url, rest), path);
}

}  // namespace ckptest::fuzz
