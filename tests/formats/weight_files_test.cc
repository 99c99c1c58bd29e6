// Files that belong together, files that are left unopened, and formats that are only named.
#include "formats/weight_files.h"

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "ckptest/lock.h"
#include "ckptest/matchers/intact.h"
#include "ckptest/matchers/values.h"
#include "support/file_builders.h"
#include "tensor/data.h"
#include "text/errors.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::PrintToString;

constexpr char kTorchShard[] = "safetensors/sharded_bin/pytorch_model-00001-of-00003.bin";
constexpr char kPointerText[] = "version https://git-lfs.github.com/spec/v1\nsize 99\n";

class WeightFiles : public ::testing::Test {
 protected:
  Path Add(const Path& data, const Path& name) const {
    return dir_.Write(name, ReadFile(DataPath(data)));
  }
  Path AddMatrix(const Path& file, std::string_view name, std::int64_t rows = 1) const {
    const std::string entry =
        SafetensorsEntryText(name, detail::Cat('[', rows, ",1]"), 0, 4 * rows);
    return dir_.Write(file, SafetensorsFile({entry}, Zeros(4 * rows)));
  }
  Checkpoint Open() const { return Checkpoint::Open(dir_.path()); }
  std::string Refused() const { return Refusal(dir_.path()); }
  std::vector<std::string> Unopened() const {
    return detail::DataOf(Open()).artifacts[0]->unopened;
  }

  TempDir dir_;
};

TEST_F(WeightFiles, ThatWereNotOpenedAreNamedByAPass) {
  CopyOfData("safetensors/sharded", dir_.path());
  for (const char* name : {"config.json", "tokenizer.bin", "._model.gguf", ".cache/m.gguf"}) {
    dir_.Write(name, "{}");
  }
  Add(kTorchShard, "training_args.bin");
  EXPECT_THAT(Unopened(), ElementsAre());

  Add("gguf/plain.gguf", "mmproj.gguf");
  EXPECT_THAT(PrintToString(Open()), EndsWith("; not opened: mmproj.gguf)"));
  EXPECT_THAT(Rejection(Open(), Not(IsIntact())), EndsWith("; not opened: mmproj.gguf"));
  EXPECT_THAT(Rejection(Open().Under("layers.1."), Not(AllFinite())), HasSubstr("mmproj.gguf"));

  Add(kTorchShard, "optimizer.pt");
  Add(kTorchShard, "rust_model.ot");
  dir_.Write("tf_model.h5", kPointerText);
  dir_.Write("2_Dense/model.safetensors", "");
  EXPECT_THAT(Unopened(), ElementsAre("mmproj.gguf", "optimizer.pt", "rust_model.ot", "tf_model.h5",
                                      "2_Dense/model.safetensors"));
  EXPECT_THAT(Open(), IsIntact());
}

TEST_F(WeightFiles, OfADistributedCheckpointAreAllOpenedButMegatronsCommonFile) {
  CopyOfData("dcp/megatron", dir_.path());
  EXPECT_THAT(Unopened(), ElementsAre("common.pt"));
}

TEST_F(WeightFiles, AnExportedProgramOrABrokenZipIsNoRivalToAPickle) {
  const std::string cut = ReadFile(Add(kTorchShard, "model.pt")).substr(0, 100);
  dir_.Write("model.pt2", cut);
  dir_.Write("model.zip", cut);
  EXPECT_THAT(Unopened(), ElementsAre("model.pt2", "model.zip"));
}

TEST_F(WeightFiles, ALinkThatLeadsBackIsNotFollowedForEver) {
  AddMatrix("m.safetensors", "w");
  std::filesystem::create_directory_symlink(".", dir_ / "again");
  EXPECT_LE(Unopened().size(), 2);
}

TEST_F(WeightFiles, AShardThatIsOpenedAloneSaysSo) {
  EXPECT_THAT(PrintToString(Checkpoint::Open(DataPath(kTorchShard))),
              EndsWith("; the file is one shard of several)"));
  EXPECT_THAT(PrintToString(Checkpoint::Open(DataPath("gguf/split/m-00002-of-00003.gguf"))),
              Not(HasSubstr("several")));
}

TEST_F(WeightFiles, AnIndexMustHaveEveryNumberThatItsShardsCount) {
  const auto indexed = [&](const std::vector<std::string>& numbers) {
    std::filesystem::remove_all(dir_ / "d");
    std::vector<std::string> entries;
    for (const std::string& number : numbers) {
      const std::string file = detail::Cat("m-", number, "-of-3.safetensors");
      AddMatrix("d/" + file, number);
      entries.push_back(detail::Cat('"', number, "\":\"", file, '"'));
    }
    const std::string text = detail::Cat(R"({"weight_map":{)", detail::Join(entries, ","), "}}");
    return Checkpoint::Open(dir_.Write("d/m.safetensors.index.json", text));
  };
  EXPECT_THAT(indexed({"1", "2", "3"}), IsIntact());
  EXPECT_THAT(indexed({"0", "1", "2"}), IsIntact());
  EXPECT_THAT(indexed({"0", "1", "2", "3"}), IsIntact());
  EXPECT_THAT(
      Rejection(indexed({"1", "3"}), IsIntact()),
      HasSubstr("count 3 files, but neither the index nor the folder has m-2-of-3.safetensors"));
  EXPECT_THAT(Rejection(indexed({"0", "2"}), IsIntact()), HasSubstr("m-1-of-3"));
  EXPECT_THAT(Rejection(indexed({"1", "2"}), IsIntact()), HasSubstr("m-3-of-3"));
}

TEST_F(WeightFiles, ASetWithNeitherEndNamesBoth) {
  AddMatrix("m-1-of-2.safetensors", "w");
  EXPECT_THAT(Refused(), AllOf(HasSubstr("m-2-of-2.safetensors: absent"), HasSubstr("m-0-of-2")));
}

TEST_F(WeightFiles, AShardOverALimitAdvisesInEachVoice) {
  try {
    Checkpoint::Open(DataPath("safetensors/sharded"), {.max_rank = 1});
    ADD_FAILURE() << "it opened";
  } catch (const ArtifactError& error) {
    EXPECT_THAT(error.what(), EndsWith("raise OpenOptions::max_rank"));
    EXPECT_THAT(detail::MessageOf(error, detail::Voice::kCommand),
                AllOf(EndsWith("raise --max-rank"), Not(HasSubstr("OpenOptions"))));
  }
}

TEST_F(WeightFiles, OneRankIsAWholeModelAndSeveralAreNot) {
  const Path first = Add(kTorchShard, "consolidated.00.pth");
  EXPECT_THAT(Open(), IsIntact());
  EXPECT_THAT(PrintToString(Open()), Not(HasSubstr("rank")));

  Add(kTorchShard, "consolidated.02.pth");
  EXPECT_THAT(Refused(), AllOf(HasSubstr("are tensor-parallel ranks (absent: consolidated.01.pth)"),
                               Not(HasSubstr("open one"))));
  EXPECT_THAT(Rejection(Checkpoint::Open(first), Not(IsIntact())),
              EndsWith("the file is one of 3 tensor-parallel ranks"));

  std::filesystem::remove(first);
  EXPECT_THAT(Rejection(Open(), IsIntact()),
              HasSubstr("the folder lacks consolidated.00.pth, consolidated.01.pth"));
}

TEST_F(WeightFiles, AnAbsentLastRankShowsInTheShareOfTheHeads) {
  AddMatrix("consolidated.00.safetensors", "layers.0.attention.wq.weight", 8);
  for (const char* whole :
       {R"({"dim": 8})", R"({"dim": 16, "head_dim": 4, "n_heads": 2})", "[", "[]"}) {
    dir_.Write("params.json", whole);
    EXPECT_THAT(Open(), IsIntact()) << whole;
  }
  dir_.Write("params.json", R"({"dim": 16, "n_heads": 2})");
  EXPECT_THAT(Rejection(Open(), IsIntact()),
              HasSubstr("one of 2 tensor-parallel ranks, and the folder lacks consolidated.01"));
}

TEST_F(WeightFiles, ATensorFlowBundleIsNamedHoweverItIsOpened) {
  const auto named = HasSubstr("a TensorFlow checkpoint bundle, which is unsupported");
  const std::string index = std::string("\0\0\x06\x08\x01\x1A\x02\x08\x01", 9) + Zeros(60);
  EXPECT_THAT(Refusal(dir_.Write("weights.index", index)), named);
  EXPECT_THAT(Refusal(dir_.Write("weights.data-00000-of-00001", Zeros(600))), named);
  EXPECT_THAT(Refusal(dir_ / "weights"), named);
  EXPECT_THAT(Refused(), named);
  EXPECT_THAT(Refusal(dir_.Write("saved_model.pb", "\x08\x01\x12")), HasSubstr("SavedModel"));
  EXPECT_THAT(Refused(), HasSubstr("SavedModel"));
  EXPECT_THAT(Refusal(dir_.Write("saved_model.pb", kPointerText)), HasSubstr("Git LFS"));
}

TEST_F(WeightFiles, OrbaxIsNamedFromItsFolderAndThoseAbove) {
  EXPECT_THAT(Refusal(dir_.Write("100/default/_METADATA", R"({"tree_metadata": {}})")),
              HasSubstr("Orbax"));
  for (const char* folder : {"100/default", "100", "."}) {
    EXPECT_THAT(Refusal(dir_ / folder), HasSubstr("an Orbax checkpoint, which is unsupported"));
  }
  dir_.Write("old/params.w/.zarray", "{}");
  EXPECT_THAT(Refusal(dir_ / "old"), HasSubstr("Orbax"));
}

TEST_F(WeightFiles, ABinThatIsNoCheckpointIsDescribed) {
  dir_.Write("model.bin", "Entry not found");
  EXPECT_THAT(Refused(), HasSubstr("model.bin is not a checkpoint: it is text: Entry not found"));
}

TEST_F(WeightFiles, AreToldEvenIfTheyDoNotOpen) {
  const std::string gguf = ReadFile(DataPath("gguf/plain.gguf"));
  const std::pair<const char*, std::string> weights[] = {
      {"cut", gguf.substr(0, 100)},
      {"magic", "GGUF"},
      {"damaged", "x" + gguf.substr(1)},
      {"part", ReadFile(DataPath("gguf/split/m-00002-of-00003.gguf"))},
      {"index", ReadFile(DataPath("safetensors/sharded/model.safetensors.index.json"))},
      {"pointer", kPointerText},
      {"unfinished", Zeros(1000)},
      {"empty.safetensors", ""},
      {"model.safetensors.index.json", "{"},
      {"_METADATA", "{}"}};
  const Lock lock = Lock::Of(Checkpoint({{"weight_map", Tensor({1}, {1.0})}}));
  for (const auto& [name, content] : weights) {
    const Path path = dir_.Write(name, content);
    EXPECT_THAT([&] { lock.Write(path); }, ThrowsWith<UsageError>("looks like one")) << name;
    EXPECT_EQ(ReadFile(path), content);
  }
  for (const char* text : {"", "{}", "<?xml version=\"1.0\"?>", "name\trelerr\n"}) {
    EXPECT_FALSE(detail::LooksLikeWeights(dir_.Write("out", text))) << text;
  }
  lock.Write(dir_ / "new");
  EXPECT_FALSE(detail::LooksLikeWeights(dir_ / "new"));
}

}  // namespace
}  // namespace ckptest::test
