// A request that is followed through redirects and passing faults to its last reply.
#pragma once

#include <filesystem>

#include "io/http/exchange.h"
#include "io/http/retries.h"
#include "io/http/url.h"

namespace ckptest::detail {

// Gives any lasting answer, such as a 404, and also a 206 that broke off after some of its bytes.
// Throws IoError if there is none. The token and the URL's password go with the first request only.
HttpReply GetFinalReply(const HttpRequest& request, Retries& retries);

// Throws IoError, which names `path`, unless it leads to https, or from http to http.
Url RedirectTarget(const HttpReply& reply, const std::filesystem::path& path);

}  // namespace ckptest::detail
