#include "web_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <stdexcept>
#include <utility>

#include "io/http/url.h"
#include "text/text.h"

namespace ckptest::test {
namespace {

using detail::Cat;

SSL_CTX* SelfSignedContext(const Path& certificate_file) {
  EVP_PKEY* const key = EVP_EC_gen("P-256");
  X509* const certificate = X509_new();
  X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
  X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
  X509_NAME* const name = X509_get_subject_name(certificate);
  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>("127.0.0.1"), -1, -1, 0);
  X509_set_issuer_name(certificate, name);
  X509_set_pubkey(certificate, key);
  X509_sign(certificate, key, EVP_sha256());
  BIO* const file = BIO_new_file(certificate_file.c_str(), "w");
  PEM_write_bio_X509(file, certificate);
  BIO_free(file);
  SSL_CTX* const context = SSL_CTX_new(TLS_server_method());
  SSL_CTX_use_certificate(context, certificate);
  SSL_CTX_use_PrivateKey(context, key);
  X509_free(certificate);
  EVP_PKEY_free(key);
  return context;
}

Question ParseQuestion(const std::string& head) {
  const auto after = [&](const std::string& start, char end) {
    const std::size_t at = head.find(start);
    if (at == head.npos) return std::string();
    return head.substr(at + start.size(), head.find(end, at + start.size()) - at - start.size());
  };
  const std::string whole = after("GET ", ' ');
  const std::string target = whole.substr(0, whole.find('?'));
  return {target, detail::PercentDecoded(target), whole.substr(target.size()),
          after("\nRange: ", '\r'), after("\nAuthorization: ", '\r')};
}

std::string HeadOfAnswer(Answer& answer) {
  answer.headers.emplace("Content-Length", Cat(answer.body.size()));
  std::string head = Cat("HTTP/1.1 ", answer.status, " Status\r\n");
  for (const auto& [name, value] : answer.headers) {
    if (!value.empty()) head += Cat(name, ": ", value, "\r\n");
  }
  return head + "\r\n";
}

}  // namespace

Answer FileAnswer(const Path& file, const Question& question) {
  if (!is_regular_file(file)) return {404};
  const auto size = static_cast<long>(file_size(file));
  Answer answer = {200, {{"ETag", Cat("\"size-", size, '"')}}};
  long first = 0;
  long last = size - 1;
  if (std::sscanf(question.range.c_str(), "bytes=%ld-%ld", &first, &last) == 2) {
    if (first >= size) return {416, {{"Content-Range", Cat("bytes */", size)}}};
    last = std::min(last, size - 1);
    answer.status = 206;
    answer.headers["Content-Range"] = Cat("bytes ", first, '-', last, '/', size);
  }
  answer.body.resize(last - first + 1);
  std::ifstream(file, std::ios::binary).seekg(first).read(answer.body.data(), last - first + 1);
  return answer;
}

std::mutex WebServer::mutex;

WebServer::WebServer(Handler handler, const Path& certificate)
    : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address = {};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t length = sizeof address;
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_, generic, length) != 0 || listen(listener_, 128) != 0 ||
      getsockname(listener_, generic, &length) != 0) {
    throw std::runtime_error("there is no port on loopback");
  }
  if (!certificate.empty()) tls_ = SelfSignedContext(certificate);
  url_ = Cat(tls_ != nullptr ? "https" : "http", "://127.0.0.1:", ntohs(address.sin_port));
  acceptor_ = std::thread(&WebServer::Accept, this);
}

WebServer::~WebServer() {
  shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
  for (const int socket : sockets_) shutdown(socket, SHUT_RDWR);
  for (std::thread& server : servers_) server.join();
  for (const int socket : sockets_) close(socket);
  close(listener_);
  SSL_CTX_free(tls_);
}

void WebServer::Accept() {
  sigset_t broken_pipe;  // A client may hang up at any time.
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
  for (int socket = 0; (socket = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
    const int on = 1;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    sockets_.push_back(socket);
    servers_.emplace_back([this, socket] {
      Serve(socket);
      shutdown(socket, SHUT_RDWR);
    });
  }
}

void WebServer::Serve(int socket) {
  BIO* stream = BIO_new_socket(socket, BIO_NOCLOSE);
  if (tls_ != nullptr) stream = BIO_push(BIO_new_ssl(tls_, 0), stream);
  const std::unique_ptr<BIO, void (*)(BIO*)> owner(stream, BIO_free_all);
  std::string head;
  for (char bytes[4096];;) {
    const int count = BIO_read(stream, bytes, sizeof bytes);
    if (count <= 0) return;
    if (!head.append(bytes, count).ends_with("\r\n\r\n")) continue;
    std::unique_lock lock(mutex);
    Answer answer = handler_(ParseQuestion(std::exchange(head, "")));
    lock.unlock();
    std::string all = HeadOfAnswer(answer);
    all.append(answer.body, 0, answer.cut_at.value_or(all.npos));
    if (BIO_write(stream, all.data(), static_cast<int>(all.size())) <= 0) return;
    if (answer.cut_at && !answer.stalls) return;
  }
}

}  // namespace ckptest::test
