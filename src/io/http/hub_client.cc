#include "io/http/hub_client.h"

#include <utility>

#include "io/http/get.h"
#include "io/http/http_file.h"
#include "io/http/hub_settings.h"
#include "io/http/retries.h"
#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr int kMostListingPages = 1000;

std::string HubRefusalText(const HttpReply& reply, bool has_token) {
  const std::string code = reply.Header("X-Error-Code");
  if (code == "GatedRepo") {
    return has_token
               ? "the repository is gated, and the account of the token (HF_TOKEN, or the saved "
                 "login) has no access; ask for it on the repository's page"
               : "the repository is gated; ask for access on its page, and set HF_TOKEN";
  }
  if (code == "RepoNotFound") {
    return has_token ? "there is no such repository, or the token (HF_TOKEN, or the saved login) "
                       "may not see it"
                     : "there is no such repository, or it is private and HF_TOKEN is not set";
  }
  return Cat("cannot be fetched: ", FaultText(reply),
             reply.status == 401 ? "; check HF_TOKEN" : "");
}

}  // namespace

HubClient::HubClient(const std::filesystem::path& shown) : token_(HubToken()) {
  if (HubIsOffline()) ThrowIoError(shown, "cannot be fetched, because HF_HUB_OFFLINE is set");
  std::optional<Url> endpoint = HubEndpoint();
  if (!endpoint)
    ThrowIoError(shown, "cannot be fetched, because HF_ENDPOINT is no http or https URL");
  endpoint_ = *std::move(endpoint);
}

std::string HubClient::CommitOf(const HubAddress& address,
                                const std::filesystem::path& shown) const {
  const Url url = UrlOf(
      Cat("/api/", address.kind, '/', address.id, "/revision/", PercentEncoded(address.revision)));
  return CommitIn(Ask(url, address, shown), shown);
}

HubListing HubClient::List(const HubAddress& folder) const {
  const std::filesystem::path shown = folder.path();
  const std::string inside = Join(folder.parts, "/");
  Url url = UrlOf(Cat("/api/", folder.kind, '/', folder.id, "/tree/", folder.revision,
                      inside.empty() ? "" : "/", PercentEncodedPath(inside)));
  HubListing listing;
  for (int page = 0; page < kMostListingPages; ++page) {
    const HttpReply reply = Ask(url, folder, shown);
    AddListedEntries(reply, inside.empty() ? "" : inside + '/', listing, shown);
    const std::optional<Url> next = NextPage(url, reply, shown);
    if (!next) return listing;
    url = *next;
  }
  ThrowIoError(shown, Cat("cannot be listed: it has more than ", Count(kMostListingPages, "page")));
}

FilePtr HubClient::Open(const HubAddress& file, std::int64_t size) const {
  const Url url = UrlOf(Cat('/', file.repository(), "/resolve/", file.revision, '/',
                            PercentEncodedPath(Join(file.parts, "/"))));
  const std::function refusal_text = [has_token = !token_.empty()](const HttpReply& reply) {
    return HubRefusalText(reply, has_token);
  };
  return OpenImmutableHttpFile({file.path(), url, token_, refusal_text}, size);
}

Url HubClient::UrlOf(const std::string& path) const {
  Url url = endpoint_;
  url.path += path;
  return url;
}

HttpReply HubClient::Ask(const Url& url, const HubAddress& about,
                         const std::filesystem::path& shown) const {
  Retries retries(shown);
  HttpReply reply = GetFinalReply({url, token_}, retries);
  if (reply.status == 200) return reply;
  if (reply.Header("X-Error-Code") == "RevisionNotFound") {
    ThrowArtifactError(shown, Cat("the repository has no revision ", Quoted(about.revision)));
  }
  ThrowIoError(shown, HubRefusalText(reply, !token_.empty()));
}

}  // namespace ckptest::detail
