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
  if (!IsUrl(path)) return path.native();
  std::string scheme = path.native().substr(0, path.native().find('/') + 2);
  std::string_view rest = std::string_view(path.native()).substr(scheme.size());
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  const std::size_t at = HasPortThatIsNoNumber(authority) ? rest.find('@') : authority.rfind('@');
  if (at != rest.npos) rest.remove_prefix(at + 1);
  return scheme.append(rest.substr(0, rest.find_first_of("?#")));
}

}  // namespace ckptest::detail
