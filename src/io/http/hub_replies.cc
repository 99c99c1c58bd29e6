#include "io/http/hub_replies.h"

#include <nlohmann/json.hpp>

#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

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

bool IsCommitHash(const std::string& revision) {
  return (revision.size() == 40 || revision.size() == 64) &&
         revision.find_first_not_of("0123456789abcdef") == revision.npos;
}

std::string CommitIn(const HttpReply& reply, const std::filesystem::path& shown) {
  std::string commit = TextMember(JsonInReply(reply), "sha");
  if (!IsCommitHash(commit)) RefuseHubReply(shown, reply, "a commit");
  return commit;
}

void AddListedEntries(const HttpReply& reply, const std::string& prefix, HubListing& listing,
                      const std::filesystem::path& shown) {
  if (!AddListingPage(JsonInReply(reply), prefix, listing)) {
    RefuseHubReply(shown, reply, "a list of the folder's files");
  }
}

std::optional<Url> NextPage(const Url& asked, const HttpReply& reply,
                            const std::filesystem::path& shown) {
  const std::optional<std::string> link = NextPageLink(reply.Header("Link"));
  if (!link) return std::nullopt;
  const std::optional<Url> linked = asked.Follow(*link);
  if (!linked || linked->query == asked.query) {
    RefuseHubReply(shown, reply, "a link to the next page");
  }
  Url next = asked;
  next.query = linked->query;
  return next;
}

}  // namespace ckptest::detail
