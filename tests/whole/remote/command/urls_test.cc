// The command, given URLs.
#include <filesystem>

#include "../http/fake_hub.h"
#include "cli/command_fixture.h"

namespace ckptest::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class CommandWithUrls : public CommandTest {
 protected:
  FakeHub hub_{DataPath("")};
  const std::string shown_ = hub_.web() + "/gguf/quantised.gguf";
  const std::string given_ = "http://me:secret@" + shown_.substr(7) + "?secret=a/secret";
};

TEST_F(CommandWithUrls, NothingThatItPrintsOrWritesShowsASecret) {
  const ScopedEnv token("HF_TOKEN", "secret");
  const std::string absent = hub_.web() + "/none.gguf?secret";
  std::string all;
  for (const Arguments& arguments : std::vector<Arguments>{
           {"ls", given_, "--json"},
           {"lock", given_, "-o", "lock.json"},
           {"diff", given_, "hf://me/files/gguf/quantised.gguf", "--html", "diff.html"},
           {"scales", given_, given_ + '2', "--out", "scales.json"},
           {"check", given_, absent, "--source", given_, "--json", "--junit", "a.xml", "--html",
            "a.html"},
           {"check", absent, "--junit", "b.xml"},
           {"init", given_, "-o", "."},
           {"ls", "one", given_},
           {"check", given_, "--sorce=" + given_},
           {given_}}) {
    const Finished finished = Run(arguments);
    all += finished.out + finished.err;
  }
  EXPECT_EQ(FileNames().size(), 9);
  for (const std::string& name : FileNames()) all += Contents(name);
  EXPECT_THAT(all, Not(HasSubstr("secret")));
  EXPECT_THAT(all, Not(HasSubstr("@127.0.0.1")));
  EXPECT_THAT(all, HasSubstr("kCheckpoint = \"" + shown_ + "\";"));
  EXPECT_THAT(all, HasSubstr("without its query or password"));
}

TEST_F(CommandWithUrls, AnOutputMayNotBeOne) {
  for (const Arguments& arguments :
       std::vector<Arguments>{{"lock", shown_, "-o", "hf://me/files/out"},
                              {"init", shown_, "-o", "hf://me/files/out"},
                              {"check", shown_, "--junit", "hf://me/files/out"},
                              {"diff", shown_, shown_, "--report", "hf://me/files/out"}}) {
    EXPECT_THAT(Refusal(arguments), HasSubstr("hf://me/files/out is a URL"));
  }
  EXPECT_TRUE(FileNames().empty());
  EXPECT_TRUE(hub_.TakeTraffic().of_hub.empty());
}

TEST_F(CommandWithUrls, APassShowsTheCommitAndWhatItCouldNotSee) {
  const Finished on_hub = Run({"check", "hf://me/files/safetensors/sharded"});
  EXPECT_EQ(on_hub.code, 0) << on_hub.out << on_hub.err;
  EXPECT_THAT(on_hub.out, HasSubstr("hf://me/files@" + kCommit + "/safetensors/sharded"));
  EXPECT_THAT(Run({"check", hub_.web() + "/safetensors/sharded/model.safetensors.index.json"}).out,
              HasSubstr("stray shards cannot be looked for"));
}

}  // namespace
}  // namespace ckptest::test
