// The code above takes names and folders from a path, and prints it. So a pinned path has no query
// and no password, and its names are decoded. A number stands for the URL as it was given:
//
//   https://host/my%20models/a.gguf?key=1  ->  https://~0@host/my models/a.gguf
#include "io/http/web_store.h"

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "io/http/get.h"
#include "io/http/http_file.h"
#include "io/http/path_parts.h"
#include "io/http/range_reply.h"
#include "io/http/url.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

struct WebAddress {
  std::filesystem::path pinned;
  Url url;
  Url given;  // Differs from `url` for a neighbour of what the user named.
};

class GivenUrls {
 public:
  // Never destroyed, like the stores.
  static GivenUrls& Shared() {
    static GivenUrls* const urls = new GivenUrls;
    return *urls;
  }

  WebAddress Pin(const std::filesystem::path& text) {
    const std::optional<Url> url = Url::Parse(text.native());
    if (!url) ThrowArtifactError(text, "is not a valid URL");
    const std::string names = PercentDecoded(url->path);
    PathParts(names, text);
    const std::lock_guard lock(mutex_);
    const std::size_t number = std::ranges::find(urls_, url->text(), &Url::text) - urls_.begin();
    if (number == urls_.size()) urls_.push_back(*url);
    return {Root(number) + names, *url, *url};
  }

  // A neighbour is asked for with the same password and query, which may be good for a folder.
  std::optional<WebAddress> Find(const std::filesystem::path& pinned) {
    const std::string& text = pinned.native();
    const std::size_t mark = text.find('/') + 2;
    if (text[mark] != '~') return std::nullopt;
    const std::lock_guard lock(mutex_);
    std::size_t number = urls_.size();
    std::from_chars(&text[mark + 1], text.data() + text.size(), number);
    if (number >= urls_.size() || !Cat(text, '/').starts_with(Root(number) + '/')) {
      return std::nullopt;
    }
    WebAddress address = {pinned, urls_[number], urls_[number]};
    if (const std::string names = text.substr(Root(number).size());
        names != PercentDecoded(address.given.path)) {
      address.url.path = '/' + PercentEncodedPath(Join(PathParts(names, pinned), "/"));
    }
    return address;
  }

  // Once a query has opened one neighbour, it cannot excuse the refusal of another. Throws IoError
  // at whichever of the two comes second.
  void NoteNeighbour(const WebAddress& address, bool is_served) {
    if (address.url.path == address.given.path) return;
    const std::lock_guard lock(mutex_);
    Neighbours& seen = neighbours_[address.given.text()];
    (is_served ? seen.served : seen.refused) = address.pinned;
    if (seen.served.empty() || seen.refused.empty()) return;
    ThrowIoError(seen.refused,
                 Cat("cannot be fetched: the server refuses it, but serves ",
                     PathText(seen.served.filename()),
                     " with the same query; it must answer 404 for a file that is not there"));
  }

 private:
  struct Neighbours {
    std::filesystem::path served;
    std::filesystem::path refused;
  };

  std::string Root(std::size_t number) const {
    return Cat(urls_[number].scheme, "://~", number, '@', urls_[number].host);
  }

  std::mutex mutex_;
  std::vector<Url> urls_;
  std::map<std::string, Neighbours> neighbours_;
};

WebAddress WebAddressOf(const std::filesystem::path& text) {
  std::optional<WebAddress> known = GivenUrls::Shared().Find(text);
  return known ? *std::move(known) : GivenUrls::Shared().Pin(text);
}

HttpReply AskForHeaders(const Url& url, const std::filesystem::path& shown) {
  // A link that is signed for GET is refused for HEAD.
  std::byte first;
  Retries retries(shown);
  return GetFinalReply({.url = url, .into = {&first, 1}, .wants_only_headers = true}, retries);
}

std::string WebRefusalText(const HttpReply& reply) {
  const bool may_be_signed = reply.status == 403 && !reply.url.query.empty();
  return Cat("cannot be fetched: ", FaultText(reply),
             may_be_signed ? "; if the link is signed, it may have expired" : "");
}

// Throws IoError unless the refusal means that there is no such file. A link that is signed for one
// file has no neighbours, which shows when they are refused and the link itself still works.
void RequireAbsence(const WebAddress& address, const HttpReply& refusal) {
  if (refusal.status == 404 || refusal.status == 410) return;
  const bool is_denied = refusal.status == 400 || refusal.status == 401 || refusal.status == 403;
  if (is_denied && !address.given.query.empty() && address.url.path != address.given.path &&
      IsAboutTheContent(AskForHeaders(address.given, address.pinned))) {
    return GivenUrls::Shared().NoteNeighbour(address, false);
  }
  ThrowIoError(address.pinned, WebRefusalText(refusal));
}

class Web final : public Store {
 public:
  FilePtr Open(const std::filesystem::path& file) const override {
    const WebAddress address = WebAddressOf(file);
    HttpReply refusal;
    FilePtr opened = OpenHttpFile({address.pinned, address.url, "", WebRefusalText}, refusal);
    if (opened) {
      GivenUrls::Shared().NoteNeighbour(address, true);
      return opened;
    }
    RequireAbsence(address, refusal);
    ThrowArtifactError(file, "does not exist: " + FaultText(refusal));
  }

  // A server that has a page for a folder gives it under a name that ends in a slash.
  EntryKind KindOf(const std::filesystem::path& entry) const override {
    const WebAddress address = WebAddressOf(entry);
    if (address.url.path.ends_with('/')) return EntryKind::kFolder;
    const HttpReply reply = AskForHeaders(address.url, entry);
    if (reply.url.path == address.url.path + '/') return EntryKind::kFolder;
    if (IsAboutTheContent(reply)) {
      GivenUrls::Shared().NoteNeighbour(address, true);
      return EntryKind::kFile;
    }
    RequireAbsence(address, reply);
    return EntryKind::kAbsent;
  }

  std::vector<FolderEntry> List(const std::filesystem::path& folder) const override {
    ThrowIoError(folder,
                 "a web server's folder cannot be listed; give the URL of a file, or of an index "
                 "such as model.safetensors.index.json");
  }

  std::filesystem::path RealPath(const std::filesystem::path& entry) const override {
    return WebAddressOf(entry).pinned;
  }
  bool CanList() const override { return false; }
};

}  // namespace

const Store& WebStore() {
  static const Store* const web = new Web;
  return *web;
}

bool IsPinnedWebPath(const std::filesystem::path& text) {
  return GivenUrls::Shared().Find(text).has_value();
}

}  // namespace ckptest::detail
