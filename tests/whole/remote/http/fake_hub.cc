#include "fake_hub.h"

#include <algorithm>
#include <filesystem>

#include "io/http/retries.h"
#include "io/http/url.h"
#include "text/text.h"

namespace ckptest::test {

using detail::Cat;

FakeHub::FakeHub(Path root)
    : root_(std::move(root)),
      web_([this](const Question& question) {
        traffic_.of_web.push_back(question);
        Answer answer = AnswerOfWeb(question);
        if (web_tamper_) web_tamper_(question, answer);
        traffic_.file_bytes += answer.cut_at.value_or(answer.body.size());
        return answer;
      }),
      hub_([this](const Question& question) {
        traffic_.of_hub.push_back(question);
        Answer answer = AnswerOfHub(question);
        if (hub_tamper_) hub_tamper_(question, answer);
        return answer;
      }) {
  // A process remembers what each endpoint has said, and a port may be given out again.
  static int hubs = 0;
  const std::lock_guard lock(WebServer::mutex);
  prefix_ = Cat("/hub", ++hubs);
  endpoint_ = hub_.url() + prefix_;
  detail::first_retry_wait = {};
  variables_.emplace_back("HF_ENDPOINT", endpoint_);
  variables_.emplace_back("HF_HOME", home_.path().string());
  variables_.emplace_back("no_proxy", "*");
  for (const char* name : {"HF_TOKEN", "HF_TOKEN_PATH", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE",
                           "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_DOWNLOAD_TIMEOUT",
                           "CKPTEST_ROOT", "CKPTEST_IF_ABSENT"}) {
    variables_.emplace_back(name, std::nullopt);
  }
}

void FakeHub::TamperWithHub(Tamper tamper) {
  const std::lock_guard lock(WebServer::mutex);
  hub_tamper_ = std::move(tamper);
}

void FakeHub::TamperWithWeb(Tamper tamper) {
  const std::lock_guard lock(WebServer::mutex);
  web_tamper_ = std::move(tamper);
}

Traffic FakeHub::TakeTraffic() {
  const std::lock_guard lock(WebServer::mutex);
  return std::exchange(traffic_, {});
}

Answer FakeHub::AnswerOfHub(const Question& question) {
  std::string rest = question.path;
  const auto take = [&](const std::string& start) {
    const bool is_there = rest.starts_with(start);
    if (is_there) rest.erase(0, start.size());
    return is_there;
  };
  if (take(prefix_ + "/api/models/me/files/revision/")) {
    if (rest == "main" || rest == "refs/pr/7") return {200, {}, Cat("{\"sha\":\"", kCommit, "\"}")};
    return {404, {{"X-Error-Code", "RevisionNotFound"}}};
  }
  if (take(Cat(prefix_, "/api/models/me/files/tree/", kCommit))) {
    take("/");
    return Listing(rest, question);
  }
  if (!take(Cat(prefix_, "/me/files/resolve/", kCommit, '/'))) {
    return {401, {{"X-Error-Code", "RepoNotFound"}}};
  }
  ++traffic_.resolves;
  if (rest.ends_with(".json")) return FileAnswer(root_ / rest, question);
  const std::string link = Cat(web(), '/', detail::PercentEncodedPath(rest), "?secret=", ++links_);
  return {302, {{"Location", link}}};
}

Answer FakeHub::AnswerOfWeb(const Question& question) {
  if (!question.path.starts_with("/files/")) return {404};
  return FileAnswer(root_ / question.path.substr(7), question);
}

// The link to the next page leads to the other server, as a mirror's does.
Answer FakeHub::Listing(const std::string& folder, const Question& question) const {
  constexpr std::size_t kPage = 8;
  std::vector<std::string> entries;
  for (const auto& entry : std::filesystem::directory_iterator(root_ / folder)) {
    entries.push_back(Cat(R"({"path":")", (folder / entry.path().filename()).string(),
                          R"(","type":")", entry.is_directory() ? "directory" : "file",
                          R"(","size":)", entry.is_directory() ? 0 : entry.file_size(), '}'));
  }
  std::sort(entries.begin(), entries.end());
  const std::size_t first = question.query.empty() ? 0 : std::stoul(question.query.substr(6));
  const std::size_t count = std::min(kPage, entries.size() - first);
  Answer answer = {200, {}, Cat('[', detail::Join({entries.data() + first, count}, ","), ']')};
  if (first + count < entries.size()) {
    answer.headers["Link"] = Cat('<', web(), "?from=", first + count, ">; rel=\"next\"");
  }
  return answer;
}

}  // namespace ckptest::test
