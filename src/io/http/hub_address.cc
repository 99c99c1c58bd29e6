#include "io/http/hub_address.h"

#include <strings.h>

#include <string_view>
#include <utility>

#include "io/http/hub_settings.h"
#include "io/http/path_parts.h"
#include "io/http/url.h"
#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using HubParts = std::vector<std::string>;

// Empty if there is none.
std::string TakeFirstPart(HubParts& parts) {
  if (parts.empty()) return "";
  std::string first = std::move(parts.front());
  parts.erase(parts.begin());
  return first;
}

bool IsHubName(std::string_view name) {
  constexpr std::string_view kLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
  return !name.empty() && name.find_first_not_of(kLetters) == name.npos &&
         name.find_first_not_of('.') != name.npos;
}

// Moves the kind and the id out of address.parts. Gives what follows an '@', with the '@'.
std::optional<std::string> TakeRepository(HubAddress& address) {
  std::string owner = TakeFirstPart(address.parts);
  if (owner == "datasets" || owner == "spaces") {
    address.kind = std::exchange(owner, TakeFirstPart(address.parts));
  }
  const std::string rest = TakeFirstPart(address.parts);
  const std::string name = rest.substr(0, rest.find('@'));
  if (!IsHubName(owner) || !IsHubName(name)) return std::nullopt;
  address.id = Cat(owner, '/', name);
  return rest.substr(name.size());
}

// The slashes of "refs/pr/7" and "refs/convert/parquet" need not be encoded.
bool TakeRevision(const std::string& first, HubAddress& address) {
  HubParts& parts = address.parts;
  address.revision = PercentDecoded(first);
  if (first == "refs" && parts.size() >= 2 && (parts[0] == "pr" || parts[0] == "convert")) {
    for (int i = 0; i < 2; ++i) address.revision += '/' + TakeFirstPart(parts);
  }
  return address.revision.find_first_not_of('.') != std::string::npos;
}

HubAddress ParseHfUrl(const std::filesystem::path& url) {
  HubAddress address = {.parts = PathParts(url.native().substr(url.native().find('/')), url)};
  const std::optional<std::string> suffix = TakeRepository(address);
  if (suffix && (suffix->empty() || TakeRevision(suffix->substr(1), address))) return address;
  ThrowArtifactError(url, "is not of the form hf://OWNER/NAME[@REVISION][/PATH]");
}

// The path after the Hub's own address, if it starts with that.
std::optional<std::string> PathOnHub(const Url& url) {
  if (!url.user.empty()) return std::nullopt;
  for (const char* host : {"huggingface.co", "www.huggingface.co", "hf.co"}) {
    if (url.host == host) return url.path;
  }
  const std::optional<Url> endpoint = HubEndpoint();
  if (!endpoint || url.origin() != endpoint->origin() ||
      !url.path.starts_with(endpoint->path + '/')) {
    return std::nullopt;
  }
  return url.path.substr(endpoint->path.size());
}

std::optional<HubAddress> ParseHubWebUrl(const std::filesystem::path& text) {
  const std::optional<Url> url = Url::Parse(text.native());
  const std::optional<std::string> names = url ? PathOnHub(*url) : std::nullopt;
  if (!names) return std::nullopt;
  HubAddress address = {.parts = PathParts(*names, text)};
  if (TakeRepository(address) != "") return std::nullopt;
  if (address.parts.empty()) return address;
  const std::string view = TakeFirstPart(address.parts);
  if (view != "tree" && view != "blob" && view != "resolve") return std::nullopt;
  if (!TakeRevision(TakeFirstPart(address.parts), address)) return std::nullopt;
  address.parts = PathParts(PercentDecoded(Join(address.parts, "/")), text);
  return address;
}

}  // namespace

std::optional<HubAddress> HubAddress::Of(const std::filesystem::path& url) {
  return strncasecmp(url.c_str(), "hf:", 3) == 0 ? ParseHfUrl(url) : ParseHubWebUrl(url);
}

std::string HubAddress::repository() const { return kind == "models" ? id : Cat(kind, '/', id); }

std::filesystem::path HubAddress::path() const {
  return Cat("hf://", repository(), '@', PercentEncoded(revision), parts.empty() ? "" : "/",
             Join(parts, "/"));
}

}  // namespace ckptest::detail
