#include "io/http/path_parts.h"

#include <algorithm>

#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {

std::vector<std::string> PathParts(std::string_view names, const std::filesystem::path& url) {
  // Some servers take a backslash for a slash, or end a name at a semicolon.
  std::string as_some_read_it = Cat('/', names, '/');
  std::ranges::replace_if(
      as_some_read_it, [](char c) { return c == '\\' || c == ';'; }, '/');
  if (as_some_read_it.find("/../") != std::string::npos || names.find('\0') != names.npos) {
    ThrowArtifactError(url, "a name in a URL may not be \"..\", or have a null character");
  }
  std::vector<std::string> parts;
  for (const std::filesystem::path& part : std::filesystem::path(names).relative_path()) {
    if (!part.empty() && part != ".") parts.push_back(part.native());
  }
  return parts;
}

}  // namespace ckptest::detail
