// A Hub and a plain web server for the files of one folder, with HF_ENDPOINT set to the first:
//
//   hf://me/files/NAME   The Hub redirects all but JSON to a signed link on the second server.
//   web() + "/NAME"      The same file on the second server, with no signature.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "support/testing.h"
#include "web_server.h"

namespace ckptest::test {

inline const std::string kCommit(40, 'a');
inline const std::string kToken = "made-up-token";

struct Traffic {
  std::vector<Question> of_hub;
  std::vector<Question> of_web;
  std::int64_t resolves = 0;
  std::int64_t file_bytes = 0;
};

class FakeHub {
 public:
  using Tamper = std::function<void(const Question&, Answer&)>;

  explicit FakeHub(Path root);

  const std::string& endpoint() const { return endpoint_; }
  std::string web() const { return web_.url() + "/files"; }

  // These may change each answer before it is sent.
  void TamperWithHub(Tamper tamper);
  void TamperWithWeb(Tamper tamper);

  Traffic TakeTraffic();  // Since the last call.

 private:
  Answer AnswerOfHub(const Question& question);
  Answer AnswerOfWeb(const Question& question);
  Answer Listing(const std::string& folder, const Question& question) const;

  Path root_;
  std::string prefix_;
  std::string endpoint_;
  TempDir home_;
  std::deque<ScopedEnv> variables_;
  Traffic traffic_;
  Tamper hub_tamper_;
  Tamper web_tamper_;
  int links_ = 0;
  WebServer web_;
  WebServer hub_;
};

}  // namespace ckptest::test
