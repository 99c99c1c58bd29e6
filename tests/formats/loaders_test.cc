// What a format's own loader refuses is not intact, and what its own writers make is.
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ckptest/json.h"
#include "ckptest/matchers/intact.h"
#include "support/file_builders.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

bool PassesAsIntact(const Path& path) {
  try {
    return ::testing::Value(Checkpoint::Open(path), IsIntact());
  } catch (const Error&) {
    return false;
  }
}

class Loaders : public ::testing::Test {
 protected:
  Checkpoint Opened(std::string_view content) const {
    return Checkpoint::Open(dir_.Write("m", content));
  }
  std::string FlawsOf(std::string_view content) const {
    return Rejection(Opened(content), IsIntact());
  }
  Path Copy(const std::string& name) const { return CopyOfData("loaders/" + name, dir_ / name); }
  static std::string FlawsIn(const Path& path) {
    return Rejection(Checkpoint::Open(path), IsIntact());
  }

  TempDir dir_;
};

TEST_F(Loaders, NoFlippedBitOfAHeaderThatTheyRefusePasses) {
  const nlohmann::json flips = ReadJson(DataPath("loaders/flips.json"));
  for (const auto& file : flips.items()) {
    SCOPED_TRACE(file.key());
    const std::string sound = ReadFile(DataPath("loaders") / file.key());
    ASSERT_TRUE(PassesAsIntact(dir_.Write("m", sound)));
    const auto masks = file.value().get<std::string>();
    int refused = 0;
    for (std::size_t bit = 0; bit < masks.size() * 4; ++bit) {
      if ((std::stoi(masks.substr(bit / 8 * 2, 2), nullptr, 16) >> bit % 8 & 1) == 0) continue;
      std::string flipped = sound;
      flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ 1 << bit % 8);
      EXPECT_FALSE(PassesAsIntact(dir_.Write("m", flipped))) << "bit " << bit;
      ++refused;
    }
    EXPECT_GT(refused, 1000);
  }
}

TEST_F(Loaders, GgufTensorsFollowEachOtherInTheOrderOfTheirList) {
  const auto at = [&](std::uint64_t first, std::uint64_t second, std::size_t payload) {
    return GgufFile({}, {GgufTensor("a", {7}, 0, first), GgufTensor("b", {8}, 0, second)},
                    Zeros(payload));
  };
  EXPECT_THAT(Opened(at(0, 32, 64)), IsIntact());
  EXPECT_THAT(FlawsOf(at(0, 64, 96)),
              HasSubstr(R"(m has a gap of 32 bytes after "a", whose shape or type may be wrong: )"
                        R"("b" is at offset 64, and libggml refuses any but 32)"));
  EXPECT_THAT(FlawsOf(at(32, 64, 96)), HasSubstr("a gap of 32 bytes at the start of the data"));
  EXPECT_THAT(FlawsOf(at(32, 0, 64)), HasSubstr(R"(out of place: "a" is at offset 32)"));
  EXPECT_THAT(FlawsOf(at(0, 28, 64)), HasSubstr(R"(out of place: "b" is at offset 28)"));
  EXPECT_THAT(
      FlawsOf(GgufFile({}, {GgufTensor("a", {8}, 0, 0), GgufTensor("none", {0}, 0, 0)}, Zeros(32))),
      HasSubstr(R"("none" is at offset 0)"));
}

TEST_F(Loaders, GgufMayLackAllOfItsLastPaddingButNotAPart) {
  const auto with = [](std::size_t payload) {
    return GgufFile({}, {GgufTensor("w", {2}, 0, 0)}, Zeros(payload));
  };
  EXPECT_THAT(Opened(with(8)), IsIntact());
  EXPECT_THAT(Opened(with(32)), IsIntact());
  EXPECT_THAT(FlawsOf(with(31)), HasSubstr("lost the last 1 byte of its padding"));
}

TEST_F(Loaders, EachGgufKeyThatLibggmlRefusesIsAFlaw) {
  const auto with = [&](const std::string& key, std::size_t alignment = 32) {
    return FlawsOf(GgufFile({key}, {GgufTensor("w", {8}, 0, 0)}, Zeros(32), alignment));
  };
  EXPECT_THAT(with(GgufKey("general.alignment", 5, LittleEndian(32))),
              HasSubstr("unless it is a u32"));
  EXPECT_THAT(with(GgufKey("general.alignment", 4, LittleEndian(24)), 24),
              HasSubstr("power of two"));
  EXPECT_THAT(with(GgufKey("split.count", 4, LittleEndian(0))), HasSubstr("unless it is a u16"));
  EXPECT_THAT(with(GgufKey("", 0, "x")), HasSubstr("an empty name"));
  for (const char* name : {"gguf/nested.gguf", "gguf/nested_big_endian.gguf"}) {
    EXPECT_THAT(FlawsIn(DataPath(name)), HasSubstr(R"(the key "test.nested", an array of arrays)"));
    EXPECT_EQ(Metadata(Checkpoint::Open(DataPath(name)))["test.nested"].dump(), "[[1,2],[3]]");
  }
}

TEST_F(Loaders, GgufNamesAndRanksAreHeldToLibggmlUnlessAnotherLoaderReadsThem) {
  const auto of = [](std::string_view architecture, const std::string& tensor) {
    return GgufFile({GgufKey("general.architecture", 8, WithLength(architecture))}, {tensor},
                    Zeros(32));
  };
  const std::string long_name = GgufTensor(std::string(64, 'n'), {8}, 0, 0);
  const std::string five_axes = GgufTensor("w", {8, 1, 1, 1, 1}, 0, 0);
  EXPECT_THAT(Opened(of("llama", GgufTensor(std::string(63, 'n'), {8, 1, 1, 1}, 0, 0))),
              IsIntact());
  EXPECT_THAT(FlawsOf(of("llama", long_name)), HasSubstr("a name of over 63 bytes"));
  EXPECT_THAT(FlawsOf(of("llama", five_axes)), HasSubstr("over 4 dimensions"));
  EXPECT_THAT(Opened(of("sdxl", long_name)), IsIntact());
  EXPECT_THAT(Opened(of("wan", five_axes)), IsIntact());
  EXPECT_THAT([&] { IsIntact().Matches(Opened(of("llama", GgufTensor("w", {8}, 4, 0)))); },
              ThrowsWith<ArtifactError>("unsupported type id 4"));
}

TEST_F(Loaders, AWholeGgufNamedAsAPartIsAFlaw) {
  EXPECT_THAT(FlawsIn(CopyOfData("gguf/merged.gguf", dir_ / "m-00001-of-00002.gguf")),
              HasSubstr("named as one of 2 parts"));
}

TEST_F(Loaders, ADTypeThatSafetensorsLacksIsAFlaw) {
  for (const auto& [dtype, bytes] : {std::pair{"C128", 16}, {"C32", 4}, {"Q8_0", 1}, {"f32", 4}}) {
    EXPECT_THAT(
        FlawsOf(SafetensorsFile({SafetensorsEntryText("w", "[1]", 0, bytes, dtype)}, Zeros(bytes))),
        HasSubstr(detail::Cat("of the dtype \"", dtype, "\", which safetensors does not have: w")));
  }
}

TEST_F(Loaders, ASafetensorsHeaderMayNest127Deep) {
  const auto nested = [](std::size_t depth) {
    return WithLength(detail::Cat(R"({"w":{"dtype":"U8","shape":[],"data_offsets":[0,1],"x":)",
                                  std::string(depth - 2, '['), std::string(depth - 2, ']'), "}}")) +
           '\1';
  };
  EXPECT_THAT(Opened(nested(127)), IsIntact());
  EXPECT_THAT(FlawsOf(nested(128)), HasSubstr("nested 128 deep"));
}

TEST_F(Loaders, ASafetensorsHeaderOver100MegabytesIsAFlaw) {
  std::string header = '{' + SafetensorsEntryText("w", "[1]", 0, 4) + '}';
  header.resize(100'000'001, ' ');
  EXPECT_THAT(FlawsOf(WithLength(header) + Zeros(4)), HasSubstr("a header of 100,000,001 bytes"));
}

TEST_F(Loaders, ATotalSizeMayCountTheWholeStoragesOfViews) {
  for (const char* name : {"views_bin", "views_pretrained"}) {
    const Checkpoint checkpoint = Checkpoint::Open(DataPath("loaders") / name);
    EXPECT_THAT(checkpoint, IsIntact());
  }
}

// Shards of F32[4] tensors with these names, in an index that records `metadata`.
class TotalSize : public Loaders {
 protected:
  Checkpoint Indexed(const std::vector<std::string>& names, const nlohmann::json& metadata,
                     const std::string& writer = "pt") const {
    nlohmann::json index = {{"metadata", metadata}};
    for (const std::string& name : names) {
      index["weight_map"][name] = name;
      dir_.Write(name, SafetensorsFile({R"("__metadata__":{"format":")" + writer + "\"}",
                                        SafetensorsEntryText(name, "[4]", 0, 16)},
                                       Zeros(16)));
    }
    return Checkpoint::Open(dir_.Write("model.safetensors.index.json", index.dump()));
  }
  static std::string Loss(const Checkpoint& checkpoint) {
    return Rejection(checkpoint, IsIntact());
  }
};

TEST_F(TotalSize, ShowsALostTensorOrLayerByItsNamesakes) {
  EXPECT_THAT(Loss(Indexed({"l.0.a", "l.0.b", "l.1.a"}, {{"total_size", 64}})),
              HasSubstr("total_size is 64, but the tensors take 48 bytes; the difference is what "
                        "l.1.b would take, which is absent"));
  EXPECT_THAT(Loss(Indexed({"l.0.a", "l.2.a"}, {{"total_size", 48}})), HasSubstr("l.1.*"));
  EXPECT_THAT(Loss(Indexed({"l.0.a", "l.0.b", "l.1.a", "l.1.b"}, {{"total_size", 96}})),
              HasSubstr("l.2.*"));
}

TEST_F(TotalSize, IsForgivenOnlyIfAViewCanAccountForIt) {
  EXPECT_THAT(Indexed({"a"}, {{"total_size", 32}, {"total_parameters", 4}}), IsIntact());
  EXPECT_THAT(Loss(Indexed({"a"}, {{"total_size", 32}, {"total_parameters", 8}})),
              HasSubstr("its total_parameters is 8, but they hold 4"));
  EXPECT_THAT(Indexed({"a"}, {{"total_size", 32}}, "mlx"), Not(IsIntact()));
  for (const char* total : {"12", "17", "-4", "1e300", "\"many\"", "[16]"}) {
    EXPECT_THAT(Indexed({"a"}, {{"total_size", nlohmann::json::parse(total)}}), Not(IsIntact()))
        << total;
  }
}

TEST_F(TotalSize, OfPyTorchShardsIsHeldToTheStoragesThatTheyHave) {
  const Path index = Copy("views_bin") / "pytorch_model.bin.index.json";
  nlohmann::json content = ReadJson(index);
  content["metadata"]["total_size"] = content["metadata"]["total_size"].get<int>() + 4;
  EXPECT_THAT(FlawsIn(dir_.Write(index, content.dump())), HasSubstr("total_size"));
}

TEST_F(Loaders, DcpCopiesWithoutCrcsAreCompared) {
  EXPECT_THAT(Checkpoint::Open(DataPath("loaders/alike")), IsIntact());
  for (const char* name : {"unlike_safetensors", "unlike_no_crc"}) {
    EXPECT_THAT(FlawsIn(DataPath("loaders") / name),
                HasSubstr("the ranks' copies of w differ: __1_0.distcp is unlike __0_0.distcp, "
                          "first at element [1,2]"));
  }
}

TEST_F(Loaders, ADcpFileWithoutTensorsEndsInAnEmptyImage) {
  const Path save = Copy("idle");
  EXPECT_THAT(Checkpoint::Open(save), IsIntact());
  EXPECT_THAT(::testing::PrintToString(Checkpoint::Open(save)), Not(HasSubstr("not opened")));
  CutFile(save / "__0_1.distcp", 1);
  EXPECT_THAT(FlawsIn(save), HasSubstr("__0_1.distcp has"));
}

TEST_F(Loaders, DcpShardsNeedEveryNumberUpToTheirCount) {
  for (const int first : {0, 1}) {
    const Path save = Copy(detail::Cat("numbered_from_", first));
    EXPECT_THAT(Checkpoint::Open(save), IsIntact());
    for (int number = 1; number <= first + 2; ++number) {
      const std::string file =
          detail::Cat("model-0000", number, "-of-0000", first + 2, ".safetensors");
      std::filesystem::rename(save / ("shard-00001-" + file), dir_ / "away");
      EXPECT_THAT(FlawsIn(save), HasSubstr("numbered files are absent: shard-*-" + file));
      std::filesystem::rename(dir_ / "away", save / ("shard-00001-" + file));
    }
  }
}

TEST_F(Loaders, DcpShardsNeedEveryRankBelowTheLast) {
  const Path save = Copy("numbered_from_1");
  std::filesystem::rename(save / "shard-00001-model-00002-of-00003.safetensors",
                          save / "shard-00003-model-00002-of-00003.safetensors");
  EXPECT_THAT(FlawsIn(save), AllOf(HasSubstr("absent: shard-00002-*"), Not(HasSubstr("model-"))));
}

}  // namespace
}  // namespace ckptest::test
