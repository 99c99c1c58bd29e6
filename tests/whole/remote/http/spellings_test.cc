// What a URL can name, and that it gives what the same files on a disk give.
#include <gtest/gtest-spi.h>

#include "ckptest/fixtures.h"
#include "ckptest/json.h"
#include "ckptest/layout.h"
#include "ckptest/lock.h"
#include "ckptest/matchers/fidelity.h"
#include "ckptest/matchers/intact.h"
#include "ckptest/matchers/lock.h"
#include "io/store.h"
#include "served_files.h"

namespace ckptest::test {
namespace {

using detail::Cat;
using ::testing::HasSubstr;
using ::testing::PrintToString;
using ::testing::StartsWith;

TEST(RemoteFormats, EachGivesTheLocalBytes) {
  FakeHub hub(DataPath(""));
  const auto expect_same = [](const Path& local, const std::string& url) {
    const Checkpoint remote = Checkpoint::Open(url);
    EXPECT_EQ(Sha256(remote), DigestAt(DataPath(local))) << url;
    EXPECT_THAT(remote, IsIntact());
  };
  for (const char* file :
       {"safetensors/sharded/model.safetensors.index.json",
        "safetensors/sharded_bin/pytorch_model.bin.index.json", "gguf/split/m-00002-of-00003.gguf",
        "pytorch/views.pt", "pytorch/deflated.pt", "pytorch/legacy.pt", "numpy/deflated.npz",
        "dcp/four_ranks/.metadata", "onnx/external/model.onnx", "pipeline/model_index.json"}) {
    expect_same(file, Cat("hf://me/files/", file));
    expect_same(file, Cat(hub.web(), '/', file, "?key=a/b.json"));
  }
  for (const char* folder : {"safetensors/sharded", "gguf/split/", "dcp/four_ranks", "dcp/hf",
                             "dcp/zstd", "onnx/external", "pipeline", "adapters/plain"}) {
    expect_same(folder, Cat("hf://me/files/", folder));
  }
}

TEST(RemoteFormats, TheFilesBesideTheWeightsAreFound) {
  FakeHub hub(DataPath(""));
  const Checkpoint gguf = Checkpoint::Open("hf://me/files/layouts/gemma.gguf");
  for (const std::string& url :
       {Cat("hf://me/files/layouts/gemma"), hub.web() + "/layouts/gemma/model.safetensors?key=1"}) {
    EXPECT_THAT(gguf, IsFaithfulTo(Checkpoint::Open(url)));
  }
  for (const char* scheme : {"schemes/gptq-3-shuffled", "schemes/awq", "schemes/fp8-blocks"}) {
    EXPECT_EQ(Sha256(Dequantized(Checkpoint::Open(Cat("hf://me/files/", scheme)))),
              Sha256(Dequantized(Checkpoint::Open(DataPath(scheme)))));
  }
}

TEST_F(ServedFiles, EverySpellingOfTheHubIsOneCommitResolvedOnce) {
  for (const std::string& url :
       {Cat("hf://me/files"), Cat("HF://me/files/"), Cat("hf://me/files@main"),
        Cat("hf://me/files@", kCommit), hub_.endpoint() + "/me/files",
        hub_.endpoint() + "/me/files/tree/main", Cat("https://huggingface.co/me/files")}) {
    EXPECT_THAT(PrintToString(Checkpoint::Open(url)),
                StartsWith(Cat("hf://me/files@", kCommit, " (")));
  }
  for (const char* view : {"blob", "resolve"}) {
    const Path url =
        Cat(hub_.endpoint(), "/me/files/", view, "/main/model.safetensors?download=true");
    EXPECT_EQ(detail::Pinned(url), Cat("hf://me/files@", kCommit, "/model.safetensors"));
  }
  EXPECT_EQ(hub_.TakeTraffic().of_hub.size(), 3);  // The revision, the listing and the file.
  EXPECT_EQ(DigestAt("hf://me/files@refs/pr/7/model.safetensors"), DigestAt(local_));
  EXPECT_EQ(DigestAt("hf://me/files@refs%2Fpr%2F7"), DigestAt(local_));
}

TEST_F(ServedFiles, NamesAreEncodedAndAGivenUrlIsSentAsItIs) {
  dir_.Write("a b/c#d?e%41.safetensors", ModelBytes(1, 1));
  dir_.Write("a b/m.index.json", R"({"weight_map": {"t0": "c#d?e%41.safetensors"}})");
  EXPECT_EQ(Checkpoint::Open("hf://me/files/a b/m.index.json").names().size(), 1);
  hub_.TakeTraffic();
  EXPECT_EQ(Checkpoint::Open(hub_.web() + "/a%20b/%6d.index.json?k=%2f+").names().size(), 1);
  const Question first = hub_.TakeTraffic().of_web.at(0);
  EXPECT_EQ(first.target + first.query, "/files/a%20b/%6d.index.json?k=%2f+");
}

TEST_F(ServedFiles, UrlsThatDifferOnlyInTheirQueriesAreDifferentFiles) {
  const Path other = dir_.Write("other.safetensors", ModelBytes(1, 1));
  hub_.TamperWithWeb([&](const Question& question, Answer& answer) {
    if (question.query == "?version=2") answer = FileAnswer(other, question);
  });
  const Checkpoint first = Checkpoint::Open(on_web_ + "?version=1");
  EXPECT_EQ(DigestAt(on_web_ + "?version=2"), DigestAt(other));
  EXPECT_EQ(Sha256(first), DigestAt(local_));
}

TEST_F(ServedFiles, WhatCannotBeOpenedSaysWhy) {
  const auto opening = [](const std::string& url) { return [url] { Checkpoint::Open(url); }; };
  for (const char* url :
       {"hf://", "hf://me", "hf://me/files@", "hf://me/files@..", "hf://me/fi les"}) {
    EXPECT_THAT(opening(url), ThrowsWith<ArtifactError>("hf://OWNER/NAME[@REVISION][/PATH]"));
  }
  EXPECT_THAT(opening("http://127.0.0.1:99999/a"), ThrowsWith<ArtifactError>("not a valid URL"));
  EXPECT_THAT(opening("hf://me/none"),
              ThrowsWith<IoError>("hf://me/none: ", "private", "HF_TOKEN"));
  EXPECT_THAT(opening("hf://me/files@v9"), ThrowsWith<ArtifactError>("no revision \"v9\""));
  EXPECT_THAT(opening("hf://me/files/none"), ThrowsWith<ArtifactError>(kCommit, "does not exist"));
  EXPECT_THAT(opening(hub_.web() + "/none"), ThrowsWith<ArtifactError>("does not exist", "404"));
  EXPECT_THAT(opening(hub_.web() + "/"), ThrowsWith<IoError>("cannot be listed", "index"));
  dir_.Write("empty", "");
  EXPECT_THAT(opening(hub_.web() + "/empty"), ThrowsWith<ArtifactError>("not a checkpoint"));
  const ScopedEnv offline("HF_HUB_OFFLINE", "1");
  EXPECT_THAT(opening(on_hub_), ThrowsWith<IoError>("HF_HUB_OFFLINE"));
}

TEST_F(ServedFiles, LocksAndJsonAreReadButNeverWritten) {
  const Lock lock = Lock::Of(Checkpoint::Open(local_));
  lock.Write(dir_ / "lock.json");
  for (const std::string& url : {Cat("hf://me/files/lock.json"), hub_.web() + "/lock.json?k=1"}) {
    EXPECT_THAT(Checkpoint::Open(on_hub_), MatchesLock(Lock::Open(url)));
    EXPECT_EQ(ReadJson(url), ReadJson(dir_ / "lock.json"));
    EXPECT_THAT([&] { lock.Write(url); }, ThrowsWith<UsageError>("lock.json is a URL"));
  }
}

class RemoteArtifact : public ArtifactTest {
 public:
  explicit RemoteArtifact(const Path& path) : ArtifactTest({path}, IfAbsent::kSkip) {}
  void TestBody() override {}

  static std::string OutcomeFor(const Path& path) {
    ::testing::TestPartResultArray results;
    {
      const ::testing::ScopedFakeTestPartResultReporter reporter(&results);
      RemoteArtifact(path).SetUp();
    }
    return results.size() == 0                      ? "runs"
           : results.GetTestPartResult(0).skipped() ? "skips"
                                                    : "fails";
  }
};

TEST_F(ServedFiles, AFixtureSkipsOnlyWhatIsKnownToBeAbsent) {
  const ScopedEnv root("CKPTEST_ROOT", "/nowhere");
  EXPECT_EQ(RemoteArtifact::OutcomeFor(on_hub_), "runs");
  EXPECT_EQ(RemoteArtifact::OutcomeFor(on_web_), "runs");
  EXPECT_EQ(RemoteArtifact::OutcomeFor("hf://me/files/none"), "skips");
  EXPECT_EQ(RemoteArtifact::OutcomeFor(hub_.web() + "/none"), "skips");
  EXPECT_EQ(RemoteArtifact::OutcomeFor("hf://me/private"), "fails");
  EXPECT_EQ(RemoteArtifact::OutcomeFor("hf://me/files@v9"), "fails");
  for (const int status : {401, 403, 429, 503}) {
    hub_.TamperWithWeb([status](const Question&, Answer& answer) { answer = {status}; });
    EXPECT_EQ(RemoteArtifact::OutcomeFor(on_web_ + "?key=1"), "fails") << status;
  }
}

TEST_F(ServedFiles, AManifestAndTheRootMayBeUrls) {
  dir_.Write("manifest.json", R"({"models": [{"name": "one"}]})");
  for (const std::string& url : {Cat("hf://me/files"), hub_.web() + "?secret=a/b"}) {
    const ScopedEnv root("CKPTEST_ROOT", url);
    const ManifestEntry entry = ManifestEntries({"manifest.json"}).at(0);
    EXPECT_EQ(entry.problem, "");
    EXPECT_EQ(DigestAt(entry.dir / "model.safetensors"), DigestAt(local_));
  }
  const ManifestEntry entry = ManifestEntries({hub_.web() + "/manifest.json?secret=a/b"}).at(0);
  EXPECT_EQ(EntryName({entry, 0}), "files_one");
  EXPECT_THAT(entry.dir.string(), ::testing::Not(HasSubstr("secret")));
}

}  // namespace
}  // namespace ckptest::test
