// An http or https URL, as libcurl takes it apart.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ckptest::detail {

// The parts are percent-encoded, as they are sent.
struct Url {
  std::string scheme;
  std::string user;   // "name:password@", or empty.
  std::string host;   // In lower case, with the port unless that is the scheme's own.
  std::string path;   // It starts with a slash.
  std::string query;  // "?key=value", or empty.

  // Nothing if the text is malformed, or has another scheme.
  static std::optional<Url> Parse(const std::string& text);

  // Where a link on this page leads. It does not inherit the user.
  std::optional<Url> Follow(const std::string& link) const;

  std::string origin() const { return scheme + "://" + host; }
  std::string text() const { return scheme + "://" + user + host + path + query; }
};

std::string PercentEncoded(std::string_view name);      // Slashes too.
std::string PercentEncodedPath(std::string_view path);  // All but the slashes.
std::string PercentDecoded(std::string_view text);

}  // namespace ckptest::detail
