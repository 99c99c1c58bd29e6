// Files from the formats' own writers read as those libraries read them.
#include <cmath>
#include <set>

#include "ckptest/json.h"
#include "ckptest/matchers/comparison.h"
#include "ckptest/matchers/intact.h"
#include "io/file.h"
#include "support/file_builders.h"

namespace ckptest::test {
namespace {

using ::testing::NanSensitiveDoubleEq;
using ::testing::Pointwise;

struct WrittenFile {
  const char* name;
  const char* path;
  const char* expected;
};

using RealWriter = ::testing::TestWithParam<WrittenFile>;

TEST_P(RealWriter, GivesTheRecordedTensors) {
  const Checkpoint checkpoint = Checkpoint::Open(DataPath(GetParam().path));
  const nlohmann::json expected = ReadJson(DataPath(GetParam().expected) += ".expected.json");
  ASSERT_EQ(checkpoint.names().size(), expected.size());
  for (const auto& item : expected.items()) {
    SCOPED_TRACE(item.key());
    const Tensor tensor = checkpoint.at(item.key());
    EXPECT_EQ(Name(tensor.dtype()), item.value()["dtype"].get<std::string>());
    EXPECT_EQ(tensor.shape(), item.value()["shape"].get<Shape>());
    EXPECT_THAT(Values(tensor), Pointwise(NanSensitiveDoubleEq(),
                                          item.value()["values"].get<std::vector<double>>()));
  }
  EXPECT_THAT(checkpoint, IsIntact());
}

constexpr WrittenFile kWrittenFiles[] = {
    {"DTypes", "safetensors/dtypes.safetensors", "safetensors/dtypes"},
    {"SixBitFloats", "safetensors/six_bit.safetensors", "safetensors/six_bit"},
    {"OddShapesAndNames", "safetensors/odd.safetensors", "safetensors/odd"},
    {"ShardsByDirectory", "safetensors/sharded", "safetensors/layers"},
    {"ShardsByIndex", "safetensors/sharded/model.safetensors.index.json", "safetensors/layers"},
    {"PyTorchShards", "safetensors/sharded_bin/", "safetensors/layers"},
    {"Gguf", "gguf/plain.gguf", "gguf/plain"},
    {"GgufAligned", "gguf/aligned.gguf", "gguf/plain"},
    {"GgufBigEndian", "gguf/big_endian.gguf", "gguf/plain"},
    {"GgufBlocks", "gguf/quantised.gguf", "gguf/quantised"},
    {"GgufBigEndianBlocks", "gguf/quantised_big_endian.gguf", "gguf/quantised"},
    {"SplitByItsTensorlessFirstPart", "gguf/split/m-00001-of-00003.gguf", "safetensors/layers"},
    {"SplitByItsLastPart", "gguf/split/m-00003-of-00003.gguf", "safetensors/layers"},
    {"SplitByDirectory", "gguf/split", "safetensors/layers"},
    {"SplitMergedAgain", "gguf/merged.gguf", "safetensors/layers"},
};

INSTANTIATE_TEST_SUITE_P(Files, RealWriter, ::testing::ValuesIn(kWrittenFiles),
                         [](const auto& file) { return file.param.name; });

TEST(RealWriters, CoverAllSafetensorsDTypes) {
  std::set<DType> dtypes;
  for (const char* file : {"dtypes.safetensors", "six_bit.safetensors"}) {
    const Checkpoint checkpoint = Checkpoint::Open(DataPath("safetensors") / file);
    for (const std::string& name : checkpoint.names()) dtypes.insert(checkpoint.at(name).dtype());
  }
  EXPECT_EQ(dtypes.size(), 22);
}

TEST(RealWriters, ByteOrderChangesNoByteOfATensor) {
  const Checkpoint big = Checkpoint::Open(DataPath("gguf/quantised_big_endian.gguf"));
  const Checkpoint little = Checkpoint::Open(DataPath("gguf/quantised.gguf"));
  EXPECT_THAT(big, IdenticalTo(little));
  for (const std::string& name : big.names()) {
    EXPECT_EQ(Values(big.at(name).Slice(1, 3, 50).Transposed()),
              Values(little.at(name).Slice(1, 3, 50).Transposed()));
  }
}

TEST(Metadata, HasEveryKindOfGgufValueInEitherByteOrder) {
  const auto expected = nlohmann::json::parse(R"({
      "general.architecture": "llama", "test.bool": true, "test.f32": 0.15625, "test.f64": 0.1,
      "test.u8": 254, "test.u16": 65534, "test.u32": 4294967294, "test.u64": 18446744073709551614,
      "test.i8": -127, "test.i16": -32767, "test.i32": -2147483647,
      "test.i64": -9223372036854775807,
      "tokenizer.ggml.tokens": ["<s>", "größe", "层"], "tokenizer.ggml.scores": [0.5, -1.0, 2.0]})");
  EXPECT_EQ(Metadata(Checkpoint::Open(DataPath("gguf/plain.gguf"))), expected);
  EXPECT_EQ(Metadata(Checkpoint::Open(DataPath("gguf/big_endian.gguf"))), expected);
}

TEST(Metadata, OfASplitIsItsFirstPartsWhicheverIsOpened) {
  EXPECT_THAT(
      Metadata(Checkpoint::Open(DataPath("gguf/split/m-00003-of-00003.gguf"))),
      AllOf(JsonAt<std::string>("/general.architecture", "llama"), JsonAt<int>("/split.no", 0)));
}

TEST(Metadata, OfShardsIncludesTheIndexsWhateverTheView) {
  const Checkpoint view = Checkpoint::Open(DataPath("safetensors/sharded")).Under("layers.5.");
  EXPECT_EQ(Metadata(view), (nlohmann::json{{"format", "pt"}, {"total_size", 1536}}));
}

TEST(Metadata, IsEmptyIfTheFileHasNoneAndNeedsAFile) {
  EXPECT_EQ(Metadata(Checkpoint::Open(DataPath("safetensors/six_bit.safetensors"))),
            nlohmann::json::object());
  EXPECT_THAT(
      [] {
        Metadata(Checkpoint({{"w", Tensor({1}, {1.0})}}));
      },
      ThrowsWith<UsageError>("opened from a file"));
}

TEST(Metadata, HasAVocabularyThatOpeningOnlySkipped) {
  constexpr std::uint64_t kTokens = 150'000;
  std::string tokens = LittleEndian<std::uint32_t>(8) + LittleEndian(kTokens);
  for (std::uint64_t i = 0; i < kTokens; ++i) tokens += WithLength(std::to_string(i));
  const std::string content =
      GgufFile({GgufKey("tokens", 9, tokens)}, {GgufTensor("w", {1 << 20}, 0, 0)}, Zeros(4 << 20));
  const TempDir dir;
  const std::int64_t before = detail::FileBytesRead();
  const Checkpoint checkpoint = Checkpoint::Open(dir.Write("m.gguf", content));
  EXPECT_LT(detail::FileBytesRead() - before, std::ssize(tokens) + (256 << 10));

  const nlohmann::json read = Metadata(checkpoint)["tokens"];
  ASSERT_EQ(read.size(), kTokens);
  for (std::uint64_t i = 0; i < kTokens; ++i) {
    ASSERT_EQ(read[i].get_ref<const std::string&>(), std::to_string(i));
  }
}

}  // namespace
}  // namespace ckptest::test
