#include "io/http/hub_client.h"

#include <nlohmann/json.hpp>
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

[[noreturn]] void RefuseHubReply(const std::filesystem::path& shown, const HttpReply& reply,
                                 std::string_view expected) {
  ThrowIoError(shown, Cat("cannot be fetched: what ", Escape(reply.url.host), " sends is not ",
                          expected, "; is HF_ENDPOINT a Hugging Face Hub?"));
}

// A discarded value if it is not JSON.
nlohmann::json JsonInReply(const HttpReply& reply) {
  return nlohmann::json::parse(reply.text, nullptr, false);
}

std::string TextMember(const nlohmann::json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

// False unless each entry is a file with a size, or a folder, that lies directly after `prefix`.
bool AddListingPage(const nlohmann::json& page, const std::string& prefix, HubListing& listing) {
  if (!page.is_array()) return false;
  for (const nlohmann::json& entry : page) {
    const std::string path = TextMember(entry, "path");
    const std::string name = path.starts_with(prefix) ? path.substr(prefix.size()) : "";
    if (name.empty() || name == "." || name == ".." || name.find('/') != name.npos) return false;
    std::optional<std::int64_t>& size = listing[name];
    if (TextMember(entry, "type") == "directory") continue;
    const auto stated = entry.find("size");
    if (stated == entry.end() || !stated->is_number_unsigned()) return false;
    size = stated->get<std::int64_t>();
    if (size < 0) return false;
  }
  return true;
}

// The link in `<link>; rel="next"`.
std::optional<std::string> NextPageLink(const std::string& links) {
  std::size_t relation = links.find("rel=\"next\"");
  if (relation == links.npos) relation = links.find("rel=next");
  if (relation == links.npos) return std::nullopt;
  const std::size_t begin = links.rfind('<', relation) + 1;
  return links.substr(begin, links.find('>', begin) - begin);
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
  const HttpReply reply = Ask(url, address, shown);
  std::string commit = TextMember(JsonInReply(reply), "sha");
  if (!IsCommitHash(commit)) RefuseHubReply(shown, reply, "a commit");
  return commit;
}

HubListing HubClient::List(const HubAddress& folder) const {
  const std::filesystem::path shown = folder.path();
  const std::string inside = Join(folder.parts, "/");
  Url url = UrlOf(Cat("/api/", folder.kind, '/', folder.id, "/tree/", folder.revision,
                      inside.empty() ? "" : "/", PercentEncodedPath(inside)));
  HubListing listing;
  for (int page = 0; page < kMostListingPages; ++page) {
    const HttpReply reply = Ask(url, folder, shown);
    if (!AddListingPage(JsonInReply(reply), inside.empty() ? "" : inside + '/', listing)) {
      RefuseHubReply(shown, reply, "a list of the folder's files");
    }
    const std::optional<std::string> link = NextPageLink(reply.Header("Link"));
    if (!link) return listing;
    // Only the query is taken, so the token stays here even if a mirror's link leads elsewhere.
    const std::optional<Url> next = url.Follow(*link);
    if (!next || next->query == url.query) RefuseHubReply(shown, reply, "a link to the next page");
    url.query = next->query;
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

bool IsCommitHash(const std::string& revision) {
  return (revision.size() == 40 || revision.size() == 64) &&
         revision.find_first_not_of("0123456789abcdef") == revision.npos;
}

}  // namespace ckptest::detail
