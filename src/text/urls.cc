#include "text/urls.h"

#include <strings.h>

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace ckptest::detail {
namespace {

// In "me:pass/word@host", which is no valid URL, what looks like a host and a port is a password.
bool HasPortThatIsNoNumber(std::string_view authority) {
  const std::size_t colon = authority.find_last_of(":]@");
  return colon != authority.npos && authority[colon] == ':' &&
         authority.find_first_not_of("0123456789", colon + 1) != authority.npos;
}

}  // namespace

bool IsUrl(const std::filesystem::path& path) {
  constexpr std::string_view kStarts[] = {"hf://", "http://", "https://"};
  return std::ranges::any_of(kStarts, [&](std::string_view start) {
    return strncasecmp(path.c_str(), start.data(), start.size()) == 0;
  });
}

std::string WithoutSecrets(const std::filesystem::path& path) {
  const std::string_view text = path.native();
  // A mistyped URL, with a space before it or a slash too few, has the same secrets.
  const std::size_t start = IsUrl(path) ? 0 : std::min(text.find("http:/"), text.find("https:/"));
  if (start == text.npos) return path.native();
  const std::size_t host =
      std::min(text.find_first_not_of('/', text.find('/', start)), text.size());
  std::string_view rest = text.substr(host);
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  const std::size_t at = HasPortThatIsNoNumber(authority) ? rest.find('@') : authority.rfind('@');
  if (at != rest.npos) rest.remove_prefix(at + 1);
  // The names of hf:// and of a pinned URL are not encoded, so a '#' belongs to one of them.
  const bool has_plain_names =
      strncasecmp(path.c_str(), "hf:", 3) == 0 || authority.starts_with('~');
  return std::string(text.substr(0, host)) +=
         rest.substr(0, rest.find_first_of(has_plain_names ? "?" : "?#"));
}

}  // namespace ckptest::detail
