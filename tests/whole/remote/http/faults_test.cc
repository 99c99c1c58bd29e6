// A fault that passes is survived, and one that lasts is an IoError. Wrong bytes are never taken.
#include <chrono>

#include "ckptest/matchers/intact.h"
#include "ckptest/matchers/values.h"
#include "io/http/retries.h"
#include "io/store.h"
#include "served_files.h"

namespace ckptest::test {
namespace {

using detail::Cat;

class RemoteFaults : public ServedFiles {
 protected:
  // Opens the file while the server is sound, and reads its values while it is not.
  std::function<void()> Reading(const std::string& url, std::function<void(Answer&)> spoil) {
    return [this, url, spoil] {
      hub_.TamperWithWeb(nullptr);
      const Checkpoint checkpoint = Checkpoint::Open(url);
      hub_.TamperWithWeb([spoil](const Question&, Answer& answer) { spoil(answer); });
      ::testing::Value(checkpoint, ::testing::Not(AllFinite()));
      Sha256(checkpoint);
    };
  }
};

TEST_F(RemoteFaults, ThoseThatPassAreSurvived) {
  const auto now_and_then = [turn = 0](const Question&, Answer& answer) mutable {
    const int statuses[] = {429, 500, 503};
    if (++turn % 4 == 1) answer = {statuses[turn % 3], {{"Retry-After", "0"}}};
    if (turn % 4 == 2) answer.cut_at = 0;
    if (turn % 4 == 3) answer.cut_at = answer.body.size() / 2;
  };
  hub_.TamperWithWeb(now_and_then);
  EXPECT_EQ(DigestAt(on_web_), DigestAt(local_));
  hub_.TamperWithWeb(nullptr);
  hub_.TamperWithHub(now_and_then);
  EXPECT_EQ(DigestAt(on_hub_), DigestAt(local_));
}

TEST_F(RemoteFaults, ARangeIsResumedWhereItBrokeOffOrStalled) {
  const ScopedEnv patience("HF_HUB_DOWNLOAD_TIMEOUT", "1");
  const Checkpoint checkpoint = Checkpoint::Open(on_web_);
  hub_.TakeTraffic();
  hub_.TamperWithWeb([turn = 0](const Question&, Answer& answer) mutable {
    answer.stalls = ++turn == 1;
    answer.cut_at = std::min<std::size_t>(answer.body.size(), answer.stalls ? 10 : 20'000);
  });
  EXPECT_EQ(Sha256(checkpoint.at("t1")), Sha256(Checkpoint::Open(local_).at("t1")));
  EXPECT_EQ(hub_.TakeTraffic().file_bytes, 100 * 1024);
}

TEST_F(RemoteFaults, ThoseThatLastAreIoErrorsAfterABoundedNumberOfTries) {
  EXPECT_THAT(Reading(on_hub_, [](Answer& answer) { answer = {503}; }),
              ThrowsWith<IoError>(kCommit, "model.safetensors: ", "7 tries", "503"));
  EXPECT_THAT(Reading(on_web_, [](Answer& answer) { answer.cut_at = 0; }),
              ThrowsWith<IoError>("7 tries", "breaks off"));
  EXPECT_THAT(Reading(on_web_, [](Answer& answer) { answer.cut_at = 1; }),
              ThrowsWith<IoError>("64 replies that end early"));
  EXPECT_THAT(Reading(on_web_, [](Answer& answer) { answer = {404}; }), ThrowsWith<IoError>("404"));
  EXPECT_THAT(Reading(on_hub_, [](Answer& answer) { answer = {403}; }), ThrowsWith<IoError>("403"));
  EXPECT_THAT(Reading(on_web_,
                      [](Answer& answer) {
                        answer = {429, {{"Retry-After", "9999"}}};
                      }),
              ThrowsWith<IoError>("429", "a wait of 9,999 seconds"));
}

TEST_F(RemoteFaults, AReplyThatIsNotTheRangeIsRefused) {
  for (const char* range :
       {"", "bytes 0-99/307400", "bytes */307400", "bytes -1-5/9", "rows 1-2/3"}) {
    EXPECT_THAT(Reading(on_hub_, [&](Answer& answer) { answer.headers["Content-Range"] = range; }),
                ThrowsWith<IoError>("is asked for bytes", Cat("Content-Range \"", range, '"')));
  }
  EXPECT_THAT(Reading(on_hub_, [](Answer& answer) { answer.body.pop_back(); }),
              ThrowsWith<IoError>("whose length is not"));
  EXPECT_THAT(Reading(on_hub_, [](Answer& answer) { answer.body += '!'; }),
              ThrowsWith<IoError>("whose length is not"));
  EXPECT_THAT(Reading(on_hub_, [](Answer& answer) { answer.headers["Content-Encoding"] = "gzip"; }),
              ThrowsWith<IoError>("encoded as \"gzip\""));
  EXPECT_THAT(Reading(on_hub_,
                      [](Answer& answer) {
                        answer = {200, {}, "<html>Log in</html>"};
                      }),
              ThrowsWith<IoError>("now has 19"));
  EXPECT_THAT(Reading(on_hub_, [](Answer& answer) { answer = {204}; }), ThrowsWith<IoError>("204"));
}

TEST_F(RemoteFaults, AFileThatChangesIsRefused) {
  EXPECT_THAT(Reading(on_web_, [](Answer& answer) { answer.headers["ETag"] = "\"new\""; }),
              ThrowsWith<IoError>("has changed on the server", "is now \"new\""));
  EXPECT_THAT(Reading(on_web_, [](Answer& answer) { answer.headers.erase("ETag"); }),
              ThrowsWith<IoError>("has changed on the server"));
  EXPECT_THAT(Reading(on_hub_, [](Answer& answer) { answer.headers["Content-Range"] += '0'; }),
              ThrowsWith<IoError>("has changed on the server", "now has"));
  hub_.TamperWithWeb(nullptr);
  const Checkpoint opened = Checkpoint::Open(on_web_);
  dir_.Write("model.safetensors", ModelBytes(1, 1));
  EXPECT_THAT([&] { ::testing::Value(opened, IsIntact()); }, ThrowsWith<IoError>("has changed"));
  EXPECT_EQ(DigestAt(on_web_), DigestAt(local_));
}

TEST_F(RemoteFaults, AServerThatIgnoresRangesServesOnlySmallFiles) {
  hub_.TamperWithWeb([&](const Question&, Answer& answer) { answer = FileAnswer(local_, {}); });
  EXPECT_EQ(DigestAt(on_web_), DigestAt(local_));
  std::filesystem::resize_file(local_, 17 << 20);
  EXPECT_THAT([&] { Checkpoint::Open(on_web_); }, ThrowsWith<IoError>("ignores the Range", "16"));
}

TEST_F(RemoteFaults, ALinkIsUsedUntilItExpires) {
  const Checkpoint checkpoint = Checkpoint::Open(on_hub_);
  EXPECT_EQ(Sha256(checkpoint), DigestAt(local_));
  EXPECT_EQ(hub_.TakeTraffic().resolves, 1);
  hub_.TamperWithWeb([](const Question& question, Answer& answer) {
    if (question.query == "?secret=1") answer = {403};
  });
  EXPECT_EQ(Sha256(checkpoint), DigestAt(local_));
  EXPECT_EQ(hub_.TakeTraffic().resolves, 1);
}

TEST_F(RemoteFaults, AListingThatIsNotWholeSaysNothingOfAbsence) {
  for (const Answer& listing :
       {Answer{404}, Answer{200, {}, "<html>"}, Answer{200, {}, R"([{"path": "a"}])"},
        Answer{200, {}, R"([{"path": "../a", "type": "file", "size": 1}])"},
        Answer{200, {{"Link", "<?page=1>; rel=\"next\""}}, "[]"}}) {
    hub_.TamperWithHub([&](const Question& question, Answer& answer) {
      if (question.path.find("/tree/") != std::string::npos) answer = listing;
    });
    EXPECT_THROW(detail::IsAbsent("hf://me/files/none"), IoError) << listing.body;
  }
  hub_.TamperWithHub(nullptr);
  EXPECT_TRUE(detail::IsAbsent("hf://me/files/none"));
}

TEST_F(RemoteFaults, ALinkSignedForOneFileHasNoNeighboursWhileItWorks) {
  const Path neighbour = detail::Pinned(on_web_ + "?key=1").parent_path() / "config.json";
  hub_.TamperWithWeb([](const Question&, Answer& answer) {
    if (answer.status == 404) answer = {403};
  });
  EXPECT_TRUE(detail::IsAbsent(neighbour));
  EXPECT_THROW(detail::IsAbsent(detail::Pinned(on_web_).parent_path() / "config.json"), IoError);
  hub_.TamperWithWeb([](const Question&, Answer& answer) { answer = {403}; });
  EXPECT_THAT([&] { detail::IsAbsent(neighbour); }, ThrowsWith<IoError>("may have expired"));
}

TEST_F(RemoteFaults, AQueryThatOpensOneNeighbourExcusesNoRefusal) {
  dir_.Write("tokenizer.json", "{}");
  hub_.TamperWithWeb([](const Question&, Answer& answer) {
    if (answer.status == 404) answer = {403};
  });
  for (const auto& [first, second] :
       {std::pair("config.json", "tokenizer.json"), std::pair("tokenizer.json", "config.json")}) {
    const Path folder = detail::Pinned(on_web_ + "?first=" + first).parent_path();
    detail::IsAbsent(folder / first);
    const Path later = folder / second;
    EXPECT_THAT([&] { detail::IsAbsent(later); }, ThrowsWith<IoError>("config.json", "refuses it"));
  }
}

TEST_F(RemoteFaults, ThoseOfASubfolderOrASideFileAreNotOverlooked) {
  dir_.Write("onnx/notes.txt", "");
  dir_.Write("spiece.model", std::string(100, 'x'));
  for (const std::string ending : {"/spiece.model", "/onnx"}) {
    hub_.TamperWithHub([ending](const Question& question, Answer& answer) {
      if (question.path.ends_with(ending)) answer = {503};
    });
    EXPECT_THAT([] { Checkpoint::Open("hf://me/files"); }, ThrowsWith<IoError>("503")) << ending;
  }
}

TEST(RemoteWaits, AreThoseThatTheServerAsksFor) {
  const auto asked = [](int status, const char* name, const char* value) {
    const detail::HttpReply reply = {{}, status, {{name, value}}};
    return detail::WaitAskedFor(reply).value_or(std::chrono::seconds(-1)).count();
  };
  EXPECT_EQ(asked(503, "Retry-After", "12"), 12);
  EXPECT_EQ(asked(503, "Retry-After", "Wed, 21 Oct 2015 07:28:00 GMT"), 0);
  EXPECT_GT(asked(503, "Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT"), 1'000'000);
  EXPECT_EQ(asked(503, "Retry-After", "soon"), -1);
  EXPECT_EQ(asked(429, "RateLimit", R"("api";r=9;t=50, "resolvers";r=0;t=7)"), 7);
  EXPECT_EQ(asked(503, "RateLimit", R"("api";r=9;t=50)"), -1);
}

}  // namespace
}  // namespace ckptest::test
