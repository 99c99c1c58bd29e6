// The connections that all requests share. They are kept open for the next request, and the
// certificates that vouch for servers are loaded once for all of them.
#pragma once

#include <curl/curl.h>

namespace ckptest::detail {

// A new handle, for curl_easy_cleanup. It starts libcurl if need be.
CURL* NewCurlHandle();

// As curl_easy_perform, and from any number of threads at once. The handle's callbacks may run on
// any of those threads. None of its own is started.
CURLcode PerformOnSharedConnections(CURL* handle);

}  // namespace ckptest::detail
