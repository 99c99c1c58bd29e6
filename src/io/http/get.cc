#include "io/http/get.h"

#include <optional>
#include <string>
#include <utility>

#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr int kMostRedirects = 10;

bool IsRedirect(int status) {
  return (status >= 301 && status <= 303) || status == 307 || status == 308;
}

HttpReply FollowRedirects(HttpRequest request, const std::filesystem::path& path) {
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    HttpReply reply = Exchange(request);
    if (!IsRedirect(reply.status)) return reply;
    request.url = RedirectTarget(reply, path);
    request.token.clear();
  }
  ThrowIoError(path,
               Cat("cannot be fetched: it is redirected more than ", kMostRedirects, " times"));
}

}  // namespace

HttpReply GetFinalReply(const HttpRequest& request, Retries& retries) {
  while (true) {
    HttpReply reply = FollowRedirects(request, retries.path());
    if (reply.end == TransferEnd::kImpossible) {
      ThrowIoError(retries.path(), "cannot be fetched: " + FaultText(reply));
    }
    if (!IsPassingFault(reply) || (reply.status == 206 && reply.body_bytes > 0)) return reply;
    retries.WaitAfter(reply, request);
  }
}

Url RedirectTarget(const HttpReply& reply, const std::filesystem::path& path) {
  const std::string location = reply.Header("Location");
  std::optional<Url> target = location.empty() ? std::nullopt : reply.url.Follow(location);
  if (target && (target->scheme == "https" || reply.url.scheme == "http"))
    return *std::move(target);
  ThrowIoError(path, Cat("cannot be fetched: ", Escape(reply.url.host),
                         target ? " redirects from https to http, which is not safe"
                                : " redirects to something that is no http or https URL"));
}

}  // namespace ckptest::detail
