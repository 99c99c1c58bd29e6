#include "io/http/url.h"

#include <curl/curl.h>

#include <initializer_list>
#include <memory>
#include <new>

namespace ckptest::detail {
namespace {

using CurlText = std::unique_ptr<char, void (*)(void*)>;

// Each text after the first is relative to the one before it.
std::optional<Url> ParseInTurn(std::initializer_list<std::string> texts) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> handle(curl_url(), curl_url_cleanup);
  if (!handle) throw std::bad_alloc();
  for (const std::string& text : texts) {
    if (text.find('\0') != text.npos ||
        curl_url_set(handle.get(), CURLUPART_URL, text.c_str(), CURLU_ALLOW_SPACE) != CURLUE_OK) {
      return std::nullopt;
    }
  }
  const auto part = [&](std::string before, CURLUPart which) {
    char* text = nullptr;
    curl_url_get(handle.get(), which, &text, CURLU_NO_DEFAULT_PORT);
    const CurlText owner(text, curl_free);
    if (text == nullptr) return std::string();
    for (const char letter : std::string_view(text)) {
      const bool is_capital = which == CURLUPART_HOST && letter >= 'A' && letter <= 'Z';
      before += letter == ' ' ? "%20" : std::string(1, is_capital ? letter - 'A' + 'a' : letter);
    }
    return before;
  };
  Url url = {.scheme = part("", CURLUPART_SCHEME),
             .user = part("", CURLUPART_USER) + part(":", CURLUPART_PASSWORD),
             .host = part("", CURLUPART_HOST) + part(":", CURLUPART_PORT),
             .path = part("", CURLUPART_PATH),
             .query = part("?", CURLUPART_QUERY)};
  if (url.scheme != "http" && url.scheme != "https") return std::nullopt;
  if (!url.user.empty()) url.user += '@';
  return url;
}

}  // namespace

std::optional<Url> Url::Parse(const std::string& text) { return ParseInTurn({text}); }

std::optional<Url> Url::Follow(const std::string& link) const {
  return ParseInTurn({origin() + path + query, link});
}

std::string PercentEncoded(std::string_view name) {
  if (name.empty()) return "";  // To libcurl, a length of 0 means that there is a terminator.
  const CurlText text(curl_easy_escape(nullptr, name.data(), static_cast<int>(name.size())),
                      curl_free);
  if (!text) throw std::bad_alloc();
  return text.get();
}

std::string PercentEncodedPath(std::string_view path) {
  std::string encoded;
  for (std::size_t slash = 0; (slash = path.find('/')) != path.npos;
       path.remove_prefix(slash + 1)) {
    encoded += PercentEncoded(path.substr(0, slash)) + '/';
  }
  return encoded + PercentEncoded(path);
}

std::string PercentDecoded(std::string_view text) {
  if (text.empty()) return "";
  int length = 0;
  const CurlText decoded(
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &length), curl_free);
  if (!decoded) throw std::bad_alloc();
  return {decoded.get(), static_cast<std::size_t>(length)};
}

}  // namespace ckptest::detail
