// One version of a file on a server, read in ranges.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "io/file.h"
#include "io/http/exchange.h"
#include "io/http/url.h"

namespace ckptest::detail {

struct HttpPlace {
  std::filesystem::path path;  // That messages show.
  Url url;
  std::string token;
  std::function<std::string(const HttpReply&)> refusal_text;  // For a 401 or a 404, for example.
};

// For a URL whose content never changes. It makes no request until it is read.
FilePtr OpenImmutableHttpFile(HttpPlace place, std::int64_t size);

// Fetches the first bytes, and holds all later replies to their ETag. Gives null, and the reply in
// `refusal`, if the server does not serve the file.
FilePtr OpenHttpFile(HttpPlace place, HttpReply& refusal);

}  // namespace ckptest::detail
