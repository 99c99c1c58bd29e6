// Indexes, splits and directories, and what IsIntact says of them.
#include <zlib.h>

#include "ckptest/matchers/intact.h"
#include "formats/index.h"
#include "support/file_builders.h"

namespace ckptest::test {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

constexpr char kIndex[] = "model.safetensors.index.json";
constexpr char kLfsPointer[] = "version https://git-lfs.github.com/spec/v1\nsize 99\n";

std::string Shard(int number) { return detail::Cat("model-0000", number, "-of-00003.safetensors"); }

std::string SafetensorsOfOne(std::string_view name) {
  return SafetensorsFile({SafetensorsEntryText(name, "[1]", 0, 4)}, Zeros(4));
}

class Folder : public ::testing::Test {
 protected:
  void Add(const Path& data, const Path& name = "") { CopyOfData(data, dir_ / name); }
  void Edit(const Path& name, std::string_view from, std::string_view to) {
    std::string content = ReadFile(dir_ / name);
    dir_.Write(name, content.replace(content.find(from), from.size(), to));
  }
  Checkpoint Open() const { return Checkpoint::Open(dir_.path()); }
  std::string Refused() const { return Refusal(dir_.path()); }
  std::string Flaws() const { return Rejection(Open(), IsIntact()); }
  std::string FirstFileOpened() const {
    return detail::DataOf(Open()).artifacts.at(0)->files.at(0)->path().filename();
  }

  TempDir dir_;
};

class ShardedFolder : public Folder {
  void SetUp() override { Add("safetensors/sharded"); }
};

TEST_F(ShardedFolder, EveryBadShardIsListed) {
  CutFile(dir_ / Shard(1), 100);
  fs::remove(dir_ / Shard(2));
  dir_.Write(Shard(3), kLfsPointer);
  EXPECT_THAT(Refused(), ::testing::MatchesRegex(R"(3 of 3 shards cannot be read
 +model-00001-of-00003.safetensors: truncated: 100 bytes short of 704, which cuts 1 tensor: layers.1.weight
 +model-00002-of-00003.safetensors: absent
 +model-00003-of-00003.safetensors: not a checkpoint: it is a Git LFS pointer .*)"));
}

TEST_F(ShardedFolder, AStaleIndexIsRefused) {
  dir_.Write(Shard(2), SafetensorsOfOne("layers.2.bias"));
  EXPECT_THAT(Refused(),
              AllOf(StartsWith("the index or a shard is stale"),
                    HasSubstr(Shard(2) + " lacks layers.2.weight, layers.3.weight, and instead "
                                         "holds layers.2.bias")));
}

TEST_F(ShardedFolder, ANameInTwoShardsIsRefused) {
  Add("safetensors/layers.safetensors", "all.safetensors");
  Edit(kIndex, Shard(1), "all.safetensors");
  EXPECT_EQ(Refused(),
            R"(duplicate tensor name "layers.0.weight", in both all.safetensors and )" + Shard(1));
}

TEST_F(ShardedFolder, AShardAloneOpensAlone) {
  EXPECT_THAT(Checkpoint::Open(dir_ / Shard(2)).names(),
              ElementsAre("layers.2.weight", "layers.3.weight"));
}

TEST_F(ShardedFolder, TwoSpellingsOfAShardAreOneShard) {
  Edit(kIndex, Shard(1), "./" + Shard(1));
  EXPECT_THAT(Open(), IsIntact());
}

TEST_F(ShardedFolder, AnIndexSavedOnWindowsReadsTheSame) {
  std::string utf16 = "\xFF\xFE";
  for (const char letter : ReadFile(dir_ / kIndex)) {
    utf16 += letter == '\n' ? std::string("\r\0\n\0", 4) : std::string{letter, '\0'};
  }
  dir_.Write(kIndex, utf16);
  EXPECT_EQ(Open().names().size(), 6);
}

TEST_F(ShardedFolder, OpensWithoutItsIndexUnlessAShardIsAbsent) {
  fs::remove(dir_ / kIndex);
  EXPECT_EQ(Open().names().size(), 6);
  fs::remove(dir_ / Shard(1));
  EXPECT_THAT(Refused(), HasSubstr(Shard(1) + ": absent"));
}

TEST_F(ShardedFolder, OpensByABareRelativeName) {
  const Path previous = fs::current_path();
  fs::current_path(dir_.path());
  EXPECT_THAT(Checkpoint::Open(kIndex), IsIntact());
  fs::current_path(previous);
}

TEST_F(Folder, EachFaultOfAnIndexHasItsOwnError) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"({"w": "../w.safetensors"})", "leaves the index's folder"},
      {R"({"w": "a/../../w.safetensors"})", "leaves the index's folder"},
      {R"({"w": "/w.safetensors"})", "leaves the index's folder"},
      {R"({"w": ""})", "is not a file's name"},
      {R"({"w": "a\u0000b"})", "is not a file's name"},
      {R"({"w": 1})", R"(the shard of "w" is not a string)"},
      {R"({"w": "a", "w": "b"})", R"(duplicate key "w")"},
      {R"({"w": "model.safetensors.index.json"})", "not a shard: it is JSON"},
      {"{}", "weight_map is empty"},
      {"[", "invalid JSON at line 1"},
  };
  for (const auto& [weight_map, cause] : cases) {
    dir_.Write(kIndex, detail::Cat(R"({"weight_map": )", weight_map, '}'));
    EXPECT_THAT(Refused(), HasSubstr(cause));
  }
}

TEST_F(Folder, ShardsAreSoughtBesideALinkAndNotItsTarget) {
  const Path snapshot = dir_ / "snapshots/main";
  fs::create_directories(snapshot);
  int blob = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(DataPath("safetensors/sharded"))) {
    const Path target = Path("blobs") / std::to_string(++blob);
    dir_.Write(target, ReadFile(file));
    fs::create_symlink("../.." / target, snapshot / file.path().filename());
  }
  EXPECT_THAT(Checkpoint::Open(snapshot), IsIntact());
  EXPECT_EQ(Checkpoint::Open(snapshot / kIndex).names().size(), 6);

  fs::remove(fs::canonical(snapshot / Shard(2)));
  EXPECT_THAT(Refusal(snapshot), AllOf(HasSubstr(Shard(2)), HasSubstr("link")));
}

TEST_F(Folder, KindsHaveAnOrderOfPrecedence) {
  const auto add = [&](const Path& data, const Path& name) {
    Add(data, name);
    return FirstFileOpened();
  };
  const Path pytorch = "safetensors/sharded_bin/pytorch_model-00001-of-00003.bin";
  EXPECT_EQ(add(pytorch, "a.pt"), "a.pt");
  Add(pytorch, "b.pt");
  EXPECT_EQ(add("gguf/plain.gguf", "c.gguf"), "c.gguf");
  EXPECT_EQ(add("safetensors/odd.safetensors", "d.bin"), "d.bin");
  dir_.Write("__0_0.distcp", "");
  EXPECT_THAT(Refused(), HasSubstr(".metadata"));
  EXPECT_EQ(add("safetensors/sharded_bin", ""), "pytorch_model-00001-of-00003.bin");
  EXPECT_EQ(add("safetensors/sharded", ""), Shard(1));
}

TEST_F(Folder, WhatLiesBesideTheWeightsIsNoRival) {
  for (const char* name : {"pytorch_model.bin", "training_args.bin", "optimizer.pt", "scheduler.pt",
                           "rng_state_7.pth", "rust_model.ot"}) {
    Add("safetensors/sharded_bin/pytorch_model-00001-of-00003.bin", name);
  }
  for (const char* name : {"config.json", "model_index.json", "tf_model.h5.index.json",
                           "tokenizer.bin", "._pytorch_model.bin", "unet/model.safetensors"}) {
    dir_.Write(name, "{}");
  }
  dir_.Write("flax_model.msgpack", kLfsPointer);
  EXPECT_EQ(FirstFileOpened(), "pytorch_model.bin");
}

TEST_F(Folder, AnIndexWhoseFormatWasNotDownloadedIsPassedOver) {
  Add("safetensors/sharded_bin/pytorch_model.bin.index.json");
  EXPECT_THAT(Refused(), StartsWith("3 of 3 shards cannot be read"));
  Add("safetensors/odd.safetensors");
  EXPECT_EQ(FirstFileOpened(), "odd.safetensors");
  Add("safetensors/sharded/model.safetensors.index.json");
  EXPECT_THAT(Refused(), HasSubstr(Shard(1) + ": absent"));
}

TEST_F(Folder, ABrokenFileIsNotPassedOverForALaterKind) {
  Add("gguf/plain.gguf");
  dir_.Write("model.safetensors", kLfsPointer);
  EXPECT_THAT(Refused(), HasSubstr("Git LFS pointer"));
  fs::remove(dir_ / "model.safetensors");
  fs::create_symlink("gone", dir_ / "model.safetensors");
  EXPECT_THAT(Refused(), HasSubstr("link"));
}

TEST_F(Folder, ATieListsTheCandidates) {
  Add("gguf/split");
  Add("gguf/plain.gguf");
  EXPECT_THAT(Refused(), ::testing::MatchesRegex(
                             "the directory holds 2 checkpoints; open one of them by its path\n"
                             " +m-00001-of-00003.gguf\n +plain.gguf"));
}

TEST_F(Folder, WithoutWeightsSaysWhatIsThere) {
  EXPECT_EQ(Refused(), "no checkpoint in this directory, which is empty");
  dir_.Write("unet/model.safetensors", "");
  Add("safetensors/sharded_bin/pytorch_model-00001-of-00003.bin", "optimizer.pt");
  EXPECT_EQ(Refused(), "no checkpoint in this directory, which holds optimizer.pt, unet/");
}

TEST_F(Folder, ShardsMayBeCountedFromZero) {
  dir_.Write("w-0-of-2.safetensors", SafetensorsOfOne("a"));
  EXPECT_THAT(Refused(), HasSubstr("w-1-of-2.safetensors: absent"));
  dir_.Write("w-1-of-2.safetensors", SafetensorsOfOne("b"));
  EXPECT_THAT(Open().names(), ElementsAre("a", "b"));
  dir_.Write("w-2-of-2.safetensors", SafetensorsOfOne("c"));
  EXPECT_THAT(Open().names(), ElementsAre("a", "b", "c"));
}

TEST_F(Folder, ManyAbsentShardsAreFolded) {
  dir_.Write("w-00007-of-00500.safetensors", SafetensorsOfOne("a"));
  EXPECT_THAT(Refused(), StartsWith("499 of 500 shards cannot be read"));
  EXPECT_LT(Refused().size(), 400);
}

TEST_F(Folder, ASplitListsEveryBadPartEvenTheOneOpened) {
  Add("gguf/split");
  CutFile(dir_ / "m-00002-of-00003.gguf", 7);
  fs::remove(dir_ / "m-00003-of-00003.gguf");
  EXPECT_THAT(Refusal(dir_ / "m-00002-of-00003.gguf"),
              AllOf(HasSubstr("m-00002-of-00003.gguf: truncated: 7 bytes short"),
                    HasSubstr("m-00003-of-00003.gguf: absent")));
}

TEST_F(Folder, ASplitsPartsMustBeWhatTheirNamesSay) {
  Add("gguf/split");
  fs::rename(dir_ / "m-00003-of-00003.gguf", dir_ / "renamed");
  EXPECT_THAT(Refusal(dir_ / "renamed"), StartsWith("it is one of 3 parts of a split"));
  fs::copy(dir_ / "m-00002-of-00003.gguf", dir_ / "m-00003-of-00003.gguf");
  EXPECT_THAT(Refused(),
              HasSubstr("named as part 3 of 3, but its keys say that it is part 2 of 3"));
}

TEST_F(Folder, ASplitsPartsMustHoldTheRecordedTotal) {
  Add("gguf/split");
  Edit("m-00003-of-00003.gguf", GgufKey("split.tensors.count", 5, LittleEndian(6)),
       GgufKey("split.tensors.count", 5, LittleEndian(7)));
  EXPECT_THAT(Refused(), StartsWith("split.tensors.count is 7, but the parts hold 6 tensors"));
}

TEST_F(ShardedFolder, IsIntactSaysThatValuesWereNotVerified) {
  EXPECT_EQ(Rejection(Open(), Not(IsIntact())),
            "where the layout of 3 files is sound, but the values are unverified: safetensors has "
            "no checksum");
  EXPECT_EQ(::testing::DescribeMatcher<const Checkpoint&>(IsIntact()), "is intact");
  EXPECT_EQ(::testing::DescribeMatcher<const Checkpoint&>(IsIntact(), true), "is not intact");
}

TEST_F(ShardedFolder, IsIntactFindsStrayShardsButNotOtherModels) {
  for (const char* other : {"consolidated.safetensors", "model.fp16-00001-of-00002.safetensors"}) {
    dir_.Write(other, SafetensorsOfOne("w"));
  }
  EXPECT_THAT(Open(), IsIntact());
  dir_.Write("model-00004-of-00004.safetensors", SafetensorsOfOne("w"));
  dir_.Write("model.safetensors", SafetensorsOfOne("w"));
  EXPECT_THAT(Flaws(), ::testing::MatchesRegex(R"(where the files have 2 flaws
 +1 stray shard beside the checkpoint's own: model-00004-of-00004.safetensors
 +a stray model.safetensors lies beside the index, and loaders may take it instead)"));
}

TEST_F(ShardedFolder, IsIntactFindsATensorMissingFromTheIndex) {
  Edit(kIndex, R"("layers.2.weight": ")" + Shard(2) + "\",", "");
  EXPECT_TRUE(Open().contains("layers.2.weight"));
  EXPECT_THAT(Flaws(),
              HasSubstr(Shard(2) + " holds 1 tensor missing from the index: layers.2.weight"));
}

TEST_F(ShardedFolder, IsIntactFindsAWrongTotalSize) {
  Edit(kIndex, "1536", "1536.0");
  EXPECT_THAT(Open(), IsIntact());
  Edit(kIndex, "1536.0", "1537");
  EXPECT_THAT(Flaws(),
              HasSubstr("the index's total_size is 1537, but the tensors take 1536 bytes"));
}

TEST_F(Folder, IsIntactAcceptsEachWayInWhichWritersAddUpSizes) {
  Add("safetensors/tied.bin");
  const auto with_total = [&](int total) {
    dir_.Write("pytorch_model.bin.index.json",
               detail::Cat(R"({"metadata": {"total_size": )", total, R"(}, "weight_map": )",
                           R"({"embed": "tied.bin", "head": "tied.bin", "mask": "tied.bin"}})"));
    return Open();
  };
  for (const int total : {40 + 40 + 16, 40 + 16, 40 + 2})
    EXPECT_THAT(with_total(total), IsIntact());
  EXPECT_THAT(with_total(40), Not(IsIntact()));
}

TEST_F(Folder, IsIntactFindsBytesAfterAGguf) {
  dir_.Write("m.gguf", ReadFile(DataPath("gguf/plain.gguf")) + "abc");
  EXPECT_THAT(Flaws(), HasSubstr("m.gguf has 3 trailing bytes after its last tensor"));
}

TEST_F(Folder, IsIntactFindsAFlippedBitBehindAnyView) {
  Add("safetensors/sharded_bin");
  EXPECT_THAT(Rejection(Open(), Not(IsIntact())), HasSubstr("stored CRCs in 3 files hold"));
  const std::string first = LittleEndian<float>(Values(Open().at("layers.3.weight"))[0]);
  Edit("pytorch_model-00002-of-00003.bin", first,
       static_cast<char>(first[0] ^ 1) + first.substr(1));

  const Checkpoint damaged = Open();
  const Checkpoint sound = Checkpoint::Open(DataPath("safetensors/sharded"));
  const Tensor other = damaged.at("layers.0.weight");
  for (const Checkpoint& view :
       {damaged, damaged.Select("layers.0.*"), sound - damaged, sound.With("w", other.Transposed()),
        Checkpoint({{"w", other}}), sound.MapTensors([&](auto&, auto&) { return other; })}) {
    EXPECT_THAT(
        Rejection(view, IsIntact()),
        ::testing::ContainsRegex("1 of [0-9]+ stored CRCs is wrong\n +layers.3.weight: the "
                                 "CRC of .*data/1\" in pytorch_model-00002-of-00003.bin is"));
  }
}

TEST_F(Folder, IsIntactJoinsTheCrcsOfALargeMembersPieces) {
  std::string content = Zeros((16 << 20) + 5);
  content[3] = content[9 << 20] = content.back() = 'x';
  const auto crc = static_cast<std::uint32_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size()));
  const auto is_intact = [&](const char* name) {
    const detail::FilePtr file = detail::File::Open(dir_.Write(name, content));
    detail::Index index;
    index.artifact.files = {file};
    index.artifact.checksums = [=] {
      return std::vector<detail::StoredChecksum>{{file, "empty", {}, Subrange(file, 0, 0), 0},
                                                 {file, "large", {}, file, crc}};
    };
    index.tensors.push_back({"w", detail::DataOf(Tensor({1}, {1.0}))});
    return ::testing::Value(detail::MakeCheckpoint(std::move(index)), IsIntact());
  };
  EXPECT_TRUE(is_intact("sound"));
  content[9 << 20] = 'y';
  EXPECT_FALSE(is_intact("damaged"));
}

TEST_F(Folder, IsIntactCannotJudgeWithoutFilesOrTensors) {
  const auto judging = [](const Checkpoint& checkpoint) {
    return [=] { return ::testing::Value(checkpoint, Not(IsIntact())); };
  };
  EXPECT_THAT(judging(Checkpoint({{"w", Tensor({1}, {1.0})}})), ThrowsWith<UsageError>("files"));
  EXPECT_THAT(judging(Checkpoint::Open(dir_.Write("empty", WithLength("{}")))),
              ThrowsWith<UsageError>("IsIntact"));
  const Checkpoint cut = Checkpoint::Open(dir_.Write("w", SafetensorsOfOne("w")));
  CutFile(dir_ / "w", 1);
  EXPECT_THAT(judging(cut), ThrowsWith<ArtifactError>((dir_ / "w").string()));
}

}  // namespace
}  // namespace ckptest::test
