// Where a token, a query and a password may go, and where a file or a server may send us.
#include "io/store.h"
#include "served_files.h"
#include "text/urls.h"

namespace ckptest::test {
namespace {

using detail::Cat;
using ::testing::Each;
using ::testing::Field;

using RemoteSecrets = ServedFiles;

TEST(UrlText, HasNoQueryAndNoPassword) {
  const std::pair<const char*, const char*> cases[] = {
      {"https://me:pw@host:8/a@b/c?key=1#x", "https://host:8/a@b/c"},
      {"HTTP://host?mail=a@b/c", "HTTP://host"},
      {"https://me:p/w@host/a", "https://host/a"},
      {"http://[::1]/a@b", "http://[::1]/a@b"},
      {"hf://me/model@v1/a?token=1", "hf://me/model@v1/a"},
      {"hf://me/model/a#b.gguf", "hf://me/model/a#b.gguf"},
      {" https://me:pw@host/a?key=1", " https://host/a"},
      {"root/http:/me:pw@host/a?key=1", "root/http:/host/a"},
      {"http://", "http://"},
      {"local/what?.gguf", "local/what?.gguf"}};
  for (const auto& [given, shown] : cases) EXPECT_EQ(detail::WithoutSecrets(given), shown);
}

TEST_F(RemoteSecrets, TheTokenGoesToTheHubAlone) {
  const ScopedEnv token("HF_TOKEN", kToken + '\n');
  for (int i = 0; i < 10; ++i) dir_.Write(Cat(i, ".txt"), "");  // So that the listing has pages.
  EXPECT_EQ(DigestAt("hf://me/files"), DigestAt(on_web_));
  const Traffic traffic = hub_.TakeTraffic();
  EXPECT_THAT(traffic.of_hub, Each(Field(&Question::authorization, "Bearer " + kToken)));
  EXPECT_THAT(traffic.of_web, Each(Field(&Question::authorization, "")));
}

TEST_F(RemoteSecrets, NoRedirectCarriesTheTokenOrAPassword) {
  const ScopedEnv token("HF_TOKEN", kToken);
  const auto move = [](const Question& question, Answer& answer) {
    if (question.query.empty()) answer = {307, {{"Location", "?moved"}}};
  };
  hub_.TamperWithHub(move);
  hub_.TamperWithWeb(move);
  detail::Pinned(on_hub_);
  EXPECT_TRUE(detail::IsFile(Cat("http://me:pw@", on_web_.substr(7))));
  const Traffic traffic = hub_.TakeTraffic();
  EXPECT_EQ(traffic.of_hub.at(0).authorization, "Bearer " + kToken);
  EXPECT_EQ(traffic.of_hub.at(1).authorization, "");
  EXPECT_EQ(traffic.of_web.at(0).authorization, "Basic bWU6cHc=");
  EXPECT_EQ(traffic.of_web.at(1).authorization, "");
}

TEST_F(RemoteSecrets, AGatedRepositoryNeedsTheTokenOrTheSavedLogin) {
  hub_.TamperWithHub([](const Question& question, Answer& answer) {
    if (answer.status == 302 && question.authorization != "Bearer " + kToken) {
      answer = {401, {{"X-Error-Code", "GatedRepo"}}};
    }
  });
  EXPECT_THAT([] { Checkpoint::Open("hf://me/files"); },
              ThrowsWith<IoError>("gated", "set HF_TOKEN"));
  const TempDir home;
  const ScopedEnv home_variable("HF_HOME", home.path().string());
  home.Write("token", kToken + '\n');
  EXPECT_EQ(DigestAt(on_hub_), DigestAt(local_));
  const ScopedEnv other("HF_TOKEN_PATH", home.Write("other", "wrong").string());
  EXPECT_THAT([&] { Checkpoint::Open(on_hub_); }, ThrowsWith<IoError>("gated", "has no access"));
}

TEST_F(RemoteSecrets, ARedirectStaysWithinHttpAndEnds) {
  const std::pair<std::string, const char*> cases[] = {
      {"file://" + local_.string(), "no http or https URL"},
      {"", "no http or https URL"},
      {"again", "more than 10 times"}};
  for (const auto& each : cases) {
    hub_.TamperWithWeb([&](const Question&, Answer& answer) {
      answer = {302, {{"Location", each.first}}};
    });
    EXPECT_THAT([&] { Checkpoint::Open(on_web_); }, ThrowsWith<IoError>(each.second));
  }
}

TEST_F(RemoteSecrets, TlsIsVerifiedAndNeverDropped) {
  const WebServer secure(
      [&](const Question& question) {
        return question.path == "/away" ? Answer{302, {{"Location", on_web_}}}
                                        : FileAnswer(local_, question);
      },
      dir_ / "certificate.pem");
  EXPECT_THAT([&] { Checkpoint::Open(secure.url() + "/model"); },
              ThrowsWith<IoError>("certificate"));
  const ScopedEnv trusted("CURL_CA_BUNDLE", (dir_ / "certificate.pem").string());
  EXPECT_EQ(DigestAt(secure.url() + "/model"), DigestAt(local_));
  EXPECT_THAT([&] { Checkpoint::Open(secure.url() + "/away"); },
              ThrowsWith<IoError>("from https to http"));
  EXPECT_TRUE(hub_.TakeTraffic().of_web.empty());
}

TEST_F(RemoteSecrets, ANameInAnIndexStaysInItsFolder) {
  for (const std::string& name :
       {Cat("../model.safetensors"), Cat("%2e%2e/model.safetensors"), Cat("..%2fmodel.safetensors"),
        Cat("..\\\\model.safetensors"), Cat("..;/model.safetensors"), local_.string(), on_web_,
        on_hub_, on_web_.substr(5)}) {
    const Path index =
        dir_.Write("in/m.index.json", Cat(R"({"weight_map": {"t0": ")", name, "\"}}"));
    EXPECT_THROW(Checkpoint::Open(index), ArtifactError) << name;
    EXPECT_THROW(Checkpoint::Open(hub_.web() + "/in/m.index.json"), ArtifactError) << name;
  }
  const Traffic traffic = hub_.TakeTraffic();
  EXPECT_TRUE(traffic.of_hub.empty());
  EXPECT_THAT(traffic.of_web, Each(Field(&Question::path, ::testing::StartsWith("/files/in/"))));
  EXPECT_THAT([] { detail::IsFile("hf://me/files/in/../model.safetensors"); },
              ThrowsWith<ArtifactError>("may not be \"..\""));
}

TEST_F(RemoteSecrets, ANeighbourOfAPlainFileNeverBecomesTheHubs) {
  const ScopedEnv token("HF_TOKEN", kToken);
  const Path folder = detail::Pinned(hub_.endpoint() + "/me/files/index.json").parent_path();
  EXPECT_TRUE(detail::IsFile(folder / "resolve" / kCommit / "model.safetensors"));
  EXPECT_EQ(hub_.TakeTraffic().of_hub.at(0).authorization, "");
}

}  // namespace
}  // namespace ckptest::test
