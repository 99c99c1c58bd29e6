// A web server on loopback, which gives whatever answers a test wants, sound or not.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "ckptest/checkpoint.h"

struct ssl_ctx_st;

namespace ckptest::test {

struct Question {
  std::string target;  // As it was sent, without the query.
  std::string path;    // Decoded.
  std::string query;   // With its '?'.
  std::string range;
  std::string authorization;
};

struct Answer {
  int status = 200;
  std::map<std::string, std::string> headers = {};  // Content-Length is added unless it is here.
  std::string body = {};
  std::optional<std::size_t> cut_at = {};  // The connection ends after this much of the body,
  bool stalls = false;                     // or stays silent until the client ends it.
};

// What an ordinary server says for a file: 404, or the range that was asked for, with an ETag.
Answer FileAnswer(const Path& file, const Question& question);

class WebServer {
 public:
  using Handler = std::function<Answer(const Question&)>;

  // With a `certificate`, it speaks TLS, and writes there the self-signed one that it uses.
  // The handlers of all servers run one at a time, with `mutex` held.
  explicit WebServer(Handler handler, const Path& certificate = {});
  ~WebServer();

  static std::mutex mutex;

  const std::string& url() const { return url_; }  // "http://127.0.0.1:PORT"

 private:
  void Accept();
  void Serve(int socket);

  Handler handler_;
  ssl_ctx_st* tls_ = nullptr;
  int listener_;
  std::string url_;
  std::vector<int> sockets_;
  std::vector<std::thread> servers_;
  std::thread acceptor_;
};

}  // namespace ckptest::test
