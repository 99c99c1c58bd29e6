#include "io/http/range_reply.h"

#include <algorithm>
#include <charconv>
#include <string_view>
#include <system_error>

#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Takes `before` and a number from the start of `text`.
bool TakeNumberAfter(std::string_view before, std::string_view& text, std::int64_t& number) {
  if (!text.starts_with(before)) return false;
  const auto [end, error] =
      std::from_chars(text.data() + before.size(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc() && number >= 0;
}

// A proxy that compresses some replies marks their ETags as weak.
std::string VersionTagOf(const HttpReply& reply) {
  const std::string tag = reply.Header("ETag");
  return tag.empty() ? reply.Header("Last-Modified") : tag.substr(tag.starts_with("W/") ? 2 : 0);
}

}  // namespace

bool IsAboutTheContent(const HttpReply& reply) {
  return reply.status == 200 || reply.status == 206 || reply.status == 416;
}

ReceivedRange RangeIn(const HttpReply& reply, const HttpRequest& request,
                      const std::filesystem::path& path) {
  const std::int64_t asked = std::ssize(request.into);
  const auto refuse = [&](const std::string& answer) {
    ThrowIoError(path, Cat("cannot be fetched: ", Escape(reply.url.host), " is asked for bytes ",
                           request.offset, '-', request.offset + asked - 1, ", and ", answer));
  };
  if (const std::string coding = reply.Header("Content-Encoding");
      reply.status != 416 && !coding.empty() && coding != "identity") {
    refuse(Cat("sends them encoded as ", Quoted(coding)));
  }
  HttpVersion version = {reply.body_bytes, VersionTagOf(reply)};
  if (reply.status == 200) {
    if (reply.end == TransferEnd::kTooLong) {
      refuse(Cat("ignores the Range header; only a file of up to ", ByteSize(kLongestWholeReply),
                 " can be read from such a server"));
    }
    return {std::clamp<std::int64_t>(version.size - request.offset, 0, asked), version};
  }

  const std::string header = reply.Header("Content-Range");
  std::string_view rest = header;
  std::int64_t first = 0;
  std::int64_t last = -1;
  const bool fits =
      reply.status == 416
          ? TakeNumberAfter("bytes */", rest, version.size) && version.size <= request.offset
          : TakeNumberAfter("bytes ", rest, first) && TakeNumberAfter("-", rest, last) &&
                TakeNumberAfter("/", rest, version.size) && first == request.offset &&
                first <= last && last - first < asked && last < version.size;
  if (!fits || !rest.empty()) {
    refuse(Cat("answers ", reply.status, " with the Content-Range ", Quoted(header)));
  }
  // A body that ends early is resumed, unless it says itself that it is of another length.
  const std::string length = reply.Header("Content-Length");
  if (reply.status == 206 &&
      (reply.end == TransferEnd::kTooLong || reply.body_bytes > last - first + 1 ||
       (!length.empty() && length != Cat(last - first + 1)))) {
    refuse(Cat("sends a body whose length is not that of its Content-Range ", Quoted(header)));
  }
  return {reply.body_bytes, version};
}

void RequireSameVersion(const HttpVersion& opened, const HttpVersion& now,
                        const std::filesystem::path& path) {
  if (now.size != opened.size) {
    ThrowIoError(path, Cat("has changed on the server: it had ", Count(opened.size, "byte"),
                           ", and now has ", Count(now.size)));
  }
  if (!opened.tag.empty() && now.tag != opened.tag) {
    ThrowIoError(path, Cat("has changed on the server: its version was ", NameText(opened.tag),
                           ", and is now ", NameText(now.tag)));
  }
}

}  // namespace ckptest::detail
