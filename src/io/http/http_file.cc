#include "io/http/http_file.h"

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "io/distant_file.h"
#include "io/http/get.h"
#include "io/http/range_reply.h"
#include "io/http/retries.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// A reply that brings some bytes is resumed at once, but not for ever.
constexpr int kMostRepliesToARange = 64;

class HttpFile final : public DistantFile {
 public:
  HttpFile(HttpPlace place, HttpVersion version, bool may_change)
      : place_(std::move(place)), version_(std::move(version)), may_change_(may_change) {}

  using DistantFile::RememberHead;

  const std::filesystem::path& path() const override { return place_.path; }
  std::int64_t size() const override { return version_.size; }

  // Reads need not call this, since every reply is held to the version.
  void RequireUnchanged() const override {
    if (!may_change_) return;
    std::byte first;
    Retries retries(path());
    FetchSome({.url = place_.url, .token = place_.token, .into = {&first, 1}}, retries);
  }

  void Fetch(std::int64_t offset, std::span<std::byte> out,
             const std::atomic<bool>* abandoned) const override {
    HttpRequest request = {place_.url, place_.token, offset, out, false, abandoned};
    Retries retries(path());
    for (int replies = 0; replies < kMostRepliesToARange; ++replies) {
      const std::int64_t bytes = FetchSome(request, retries);
      request.offset += bytes;
      request.into = request.into.subspan(bytes);
      if (request.into.empty()) return;
    }
    ThrowIoError(path(), Cat("cannot be fetched: after ", kMostRepliesToARange,
                             " replies that end early, bytes from ", request.offset,
                             " on are still missing"));
  }

  // Where a redirect led is used until it is refused, since the Hub limits how often it is asked.
  void KeepLink(const Url& answered) const {
    if (answered.text() == place_.url.text()) return;
    const std::lock_guard lock(mutex_);
    link_ = answered;
  }

 private:
  std::int64_t FetchSome(const HttpRequest& request, Retries& retries) const {
    std::optional<HttpReply> reply = AskLink(request, retries);
    if (!reply) {
      reply = GetFinalReply(request, retries);
      if (!IsAboutTheContent(*reply)) ThrowIoError(path(), place_.refusal_text(*reply));
      KeepLink(reply->url);
    }
    ReceivedRange range = RangeIn(*reply, request, path());
    if (reply->status == 416) range.version.tag = version_.tag;  // It need not have one.
    RequireSameVersion(version_, range.version, path());
    return range.bytes;
  }

  // Nothing if there is no link, or if it has expired.
  std::optional<HttpReply> AskLink(HttpRequest request, Retries& retries) const {
    {
      const std::lock_guard lock(mutex_);
      if (!link_) return std::nullopt;
      request.url = *link_;
    }
    request.token.clear();
    HttpReply reply = GetFinalReply(request, retries);
    if (IsAboutTheContent(reply)) return reply;
    const std::lock_guard lock(mutex_);
    if (link_ && link_->text() == request.url.text()) link_.reset();
    return std::nullopt;
  }

  const HttpPlace place_;
  const HttpVersion version_;
  const bool may_change_;
  mutable std::mutex mutex_;
  mutable std::optional<Url> link_;
};

}  // namespace

FilePtr OpenImmutableHttpFile(HttpPlace place, std::int64_t size) {
  return std::make_shared<HttpFile>(std::move(place), HttpVersion{size}, false);
}

FilePtr OpenHttpFile(HttpPlace place, HttpReply& refusal) {
  std::vector<std::byte> head(DistantFile::kShortestFetch);
  const HttpRequest request = {.url = place.url, .token = place.token, .into = head};
  Retries retries(place.path);
  HttpReply reply = GetFinalReply(request, retries);
  if (!IsAboutTheContent(reply)) {
    refusal = std::move(reply);
    return nullptr;
  }
  const ReceivedRange range = RangeIn(reply, request, place.path);
  const auto file = std::make_shared<HttpFile>(std::move(place), range.version, true);
  file->KeepLink(reply.url);
  file->RememberHead(std::span(head).first(range.bytes));
  return file;
}

}  // namespace ckptest::detail
