#include "io/http/exchange.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <string_view>
#include <utility>

#include "io/file.h"
#include "io/http/connections.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::array kKnownHeaders = {
    "Content-Encoding", "Content-Length", "Content-Range", "ETag",        "Last-Modified", "Link",
    "Location",         "RateLimit",      "Retry-After",   "X-Error-Code"};
constexpr long kUsualStallSeconds = 30;
constexpr long kStalledBytesPerSecond = 256;
// A short body that nobody wants is read all the same, since that keeps the connection.
constexpr std::int64_t kLongestIgnoredBody = 64 << 10;

TransferEnd EndMeantBy(CURLcode code) {
  switch (code) {
    case CURLE_OK:
      return TransferEnd::kComplete;
    case CURLE_COULDNT_CONNECT:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_SSL_CONNECT_ERROR:
      return TransferEnd::kUnreachable;
    case CURLE_GOT_NOTHING:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
      return TransferEnd::kInterrupted;
    default:
      return TransferEnd::kImpossible;
  }
}

class CurlExchange {
 public:
  explicit CurlExchange(const HttpRequest& request) : request_(request), reply_{request.url} {
    Set(CURLOPT_URL, request.url.text().c_str());
    Set(CURLOPT_PROTOCOLS_STR, "http,https");
    // HTTP/2 would put all requests on one connection, and so hold them to its speed.
    Set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    Set(CURLOPT_USERAGENT, "ckptest");
    Set(CURLOPT_ACCEPT_ENCODING, "identity");
    Set(CURLOPT_HTTP_CONTENT_DECODING, 0L);
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_BUFFERSIZE, 256L << 10);
    Set(CURLOPT_ERRORBUFFER, failure_.data());
    Set(CURLOPT_WRITEFUNCTION, &CurlExchange::OnBody);
    Set(CURLOPT_WRITEDATA, this);
    Set(CURLOPT_XFERINFOFUNCTION, &CurlExchange::OnProgress);
    Set(CURLOPT_XFERINFODATA, this);
    Set(CURLOPT_NOPROGRESS, 0L);
    if (!request.token.empty()) {
      Set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      Set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    }
    if (const std::int64_t length = std::ssize(request.into); length > 0) {
      Set(CURLOPT_RANGE, Cat(request.offset, '-', request.offset + length - 1).c_str());
    }
    SetTimeouts();
    SetCertificates();
  }

  HttpReply Perform() && {
    const CURLcode code = PerformOnSharedConnections(handle_.get());
    if (code == CURLE_OUT_OF_MEMORY || lacks_memory_) throw std::bad_alloc();
    reply_.status = Status();
    for (const char* name : kKnownHeaders) CopyHeader(name);
    if (has_hung_up_) return std::move(reply_);
    reply_.end = EndMeantBy(code);
    if (code != CURLE_OK) {
      reply_.failure = Escape(failure_[0] != '\0' ? failure_.data() : curl_easy_strerror(code));
    }
    return std::move(reply_);
  }

 private:
  template <class Value>
  void Set(CURLoption option, Value value) {
    if (curl_easy_setopt(handle_.get(), option, value) == CURLE_OUT_OF_MEMORY)
      throw std::bad_alloc();
  }

  void SetTimeouts() {
    const long given = std::strtol(EnvironmentText("HF_HUB_DOWNLOAD_TIMEOUT").c_str(), nullptr, 10);
    const long seconds = given > 0 ? std::min(given, 3600L) : kUsualStallSeconds;
    Set(CURLOPT_CONNECTTIMEOUT, seconds);
    Set(CURLOPT_LOW_SPEED_TIME, seconds);
    Set(CURLOPT_LOW_SPEED_LIMIT, kStalledBytesPerSecond);
  }

  // libcurl keeps a bundle for the next connection only if it has no folder to search as well, and
  // parsing one takes longer than a handshake.
  void SetCertificates() {
    std::string bundle = EnvironmentText("CURL_CA_BUNDLE");
    if (bundle.empty()) bundle = EnvironmentText("SSL_CERT_FILE");
    const std::string folder = bundle.empty() ? EnvironmentText("SSL_CERT_DIR") : "";
    char* built_in = nullptr;
    curl_easy_getinfo(handle_.get(), CURLINFO_CAINFO, &built_in);
    if (bundle.empty() && folder.empty() && built_in != nullptr) bundle = built_in;
    if (bundle.empty() && folder.empty()) return;
    Set(CURLOPT_CAINFO, bundle.empty() ? nullptr : bundle.c_str());
    Set(CURLOPT_CAPATH, folder.empty() ? nullptr : folder.c_str());
  }

  int Status() const {
    long status = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
    return static_cast<int>(status);
  }

  void CopyHeader(const char* name) {
    curl_header* header = nullptr;
    for (std::size_t i = 0;
         curl_easy_header(handle_.get(), name, i, CURLH_HEADER, -1, &header) == CURLHE_OK; ++i) {
      reply_.headers[name] += Cat(i > 0 ? ", " : "", header->value);
    }
  }

  // False if no more of the body is wanted.
  bool Receive(std::string_view bytes) {
    const int status = Status();
    if (request_.wants_only_headers || (status != 200 && status != 206)) {
      return (ignored_bytes_ += std::ssize(bytes)) <= kLongestIgnoredBody;
    }
    curl_off_t announced = -1;
    curl_easy_getinfo(handle_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
    const std::int64_t most = status == 206 ? std::ssize(request_.into) : kLongestWholeReply;
    if (std::max<std::int64_t>(announced, reply_.body_bytes + std::ssize(bytes)) > most) {
      reply_.end = TransferEnd::kTooLong;
      return false;
    }
    if (request_.into.empty()) reply_.text += bytes;
    Place(reply_.body_bytes - (status == 200 ? request_.offset : 0), bytes);
    reply_.body_bytes += std::ssize(bytes);
    AddFileBytesRead(std::ssize(bytes));
    return true;
  }

  // `at` counts from the start of the range, and may lie outside it.
  void Place(std::int64_t at, std::string_view bytes) const {
    const std::int64_t begin = std::max<std::int64_t>(at, 0);
    const std::int64_t end =
        std::min<std::int64_t>(at + std::ssize(bytes), std::ssize(request_.into));
    if (begin < end) std::memcpy(&request_.into[begin], &bytes[begin - at], end - begin);
  }

  static std::size_t OnBody(char* data, std::size_t, std::size_t size, void* exchange) {
    auto& self = *static_cast<CurlExchange*>(exchange);
    try {
      if (self.Receive({data, size})) return size;
    } catch (const std::bad_alloc&) {
      self.lacks_memory_ = true;
    }
    self.has_hung_up_ = true;
    return CURL_WRITEFUNC_ERROR;
  }

  static int OnProgress(void* exchange, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    const std::atomic<bool>* abandoned = static_cast<CurlExchange*>(exchange)->request_.abandoned;
    return abandoned != nullptr && *abandoned ? 1 : 0;
  }

  const HttpRequest& request_;
  HttpReply reply_;
  std::array<char, CURL_ERROR_SIZE> failure_ = {};
  std::int64_t ignored_bytes_ = 0;
  bool has_hung_up_ = false;
  bool lacks_memory_ = false;
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{NewCurlHandle(), curl_easy_cleanup};
};

}  // namespace

std::string HttpReply::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : "";
}

HttpReply Exchange(const HttpRequest& request) { return CurlExchange(request).Perform(); }

std::string EnvironmentText(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace ckptest::detail
