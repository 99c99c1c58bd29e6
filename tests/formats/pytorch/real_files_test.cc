// Files from PyTorch's and NumPy's own writers, whole and then damaged in every small way.
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <random>

#include "ckptest/json.h"
#include "ckptest/matchers/intact.h"
#include "made_files.h"
#include "tensor/data.h"
#include "tensor/extras.h"
#include "text/text.h"

namespace ckptest::test {
namespace {

using nlohmann::json;
using ::testing::AllOf, ::testing::ElementsAre, ::testing::HasSubstr, ::testing::IsEmpty;

Checkpoint OpenData(const Path& relative) { return Checkpoint::Open(DataPath(relative)); }

const detail::Artifact& ArtifactOf(const Checkpoint& checkpoint) {
  return *detail::DataOf(checkpoint).artifacts.front();
}

TEST(RealFiles, GiveTheTensorsThatWereSaved) {
  for (const Path area : {"pytorch", "dcp", "numpy"}) {
    const json cases = ReadJson(DataPath(area / "expected.json"));
    ASSERT_GE(cases.size(), 5);
    for (const auto& file : cases.items()) {
      SCOPED_TRACE(file.key());
      const Checkpoint checkpoint = OpenData(area / file.key());
      json found = json::object();
      for (const std::string& name : checkpoint.names()) {
        if (detail::IsExtra(detail::DataOf(checkpoint.at(name)))) continue;
        found[name] = DescribeAsTheGeneratorDoes(checkpoint.at(name));
      }
      EXPECT_EQ(json::diff(file.value(), found), json::array());
      EXPECT_THAT(checkpoint, IsIntact());
    }
  }
}

TEST(RealFiles, HaveTheirPlainValuesAsMetadataInEveryProtocol) {
  json plain = json::parse(R"json({
      "none": null, "flag": true,
      "numbers": [-1, 300, 70000, -1099511627776, 18446744073709551615,
                  "-1267650600228229401496703205376"],
      "set": [3], "frozen": [4], "size": [2, 3], "dtype": "torch.bfloat16", "device": "cuda:1",
      "counter": {"a": 2}, "numpy": [0.25, -2.0, -5, true, "é层"], "empty": {},
      "keys": {"1": "int", "2.0": "float", "None": "none", "(1, 'a')": "tuple"},
      "mixed": [1, null, "x"]})json");
  plain["bytes"] = json::binary({0, 0xff, 0x80});
  plain["no_bytes"] = json::binary({});
  plain["array"] = json::binary({0xe9});
  for (const Path file :
       {"protocol_2.pt", "protocol_3.pt", "protocol_4.pt", "protocol_5.pt", "legacy_protocol_4.pt",
        "../modules/protocol_0.pt", "../modules/legacy_protocol_0.pt", "../modules/protocol_1.pt",
        "../modules/legacy_protocol_1.pt"}) {
    SCOPED_TRACE(file);
    json metadata = Metadata(OpenData("pytorch" / file));
    EXPECT_EQ(metadata["epoch"], 7);
    EXPECT_EQ(metadata["args"],
              json::parse(R"({"lr": 0.1, "out": "/runs/a", "mode": "fast", "name": "größe"})"));
    EXPECT_EQ(metadata["optimizer_states"][0]["param_groups"][0]["lr"], 0.5);
    EXPECT_EQ(metadata["plain"], plain);
    EXPECT_FALSE(metadata.contains("state_dict"));
  }
}

TEST(RealFiles, OfModulesHaveSettingsButNoPlainEntries) {
  for (const Path file : {"module.pt", "script.pt"}) {
    const Checkpoint module = OpenData("pytorch" / file);
    EXPECT_EQ(Metadata(module)["tail"]["0"]["training"], true) << file;
    EXPECT_THAT(ArtifactOf(module).plain_names, IsEmpty()) << file;
  }
}

TEST(RealFiles, TellAStrictLoadOfVersionsAndPlainEntries) {
  const Checkpoint run = OpenData("pytorch/protocol_2.pt");
  const auto version = [&](std::string_view name) {
    return detail::DataOf(run.at(name)).origin.value().module_version;
  };
  EXPECT_EQ(version("state_dict.0.weight"), 1);
  EXPECT_EQ(version("state_dict.1.running_mean"), 2);
  EXPECT_EQ(version("arrays.c"), std::nullopt);
  EXPECT_THAT(ArtifactOf(run).plain_names,
              ::testing::IsSupersetOf({"epoch", "args", "plain.flag"}));
  EXPECT_THAT(ArtifactOf(run).plain_names,
              ::testing::Each(::testing::Not(HasSubstr("state_dict"))));
}

TEST(RealFiles, GiveOffsetsOnlyOfBytesThatLieInOrder) {
  const Checkpoint views = OpenData("pytorch/views.pt");
  const auto offset = [&](std::string_view name) {
    return detail::DataOf(views.at(name)).origin.value().offset;
  };
  const detail::Bytes rows = detail::BytesOf(views.at("rows"));
  EXPECT_EQ(ReadFile(DataPath("pytorch/views.pt")).substr(offset("rows").value(), rows->size()),
            detail::ReadString(*rows, 0, rows->size()));
  EXPECT_EQ(offset("transposed"), std::nullopt);
  EXPECT_EQ(offset("negated"), std::nullopt);
}

TEST(RealFiles, OpenWithTensorsThatCannotBeRead) {
  const std::map<Path, std::map<std::string, std::string>> causes = {
      {"pytorch/unsupported.pt",
       {{"coo", "sparse"},
        {"csr", "sparse"},
        {"meta", "meta device"},
        {"quantised", "dequantize"},
        {"bits", "torch.bits8"},
        {"text", "<U1"},
        {"lazy", "not yet"},
        {"nested", "nested"}}},
      {"pytorch/dtensor.pt", {{"rows", "DTensor"}}},
      {"dcp/per_rank", {{"rank", "not the same on all the ranks"}}},
      {"numpy/unsupported.npz",
       {{"text", "<U2"},
        {"objects", "Python objects"},
        {"structured", "structured"},
        {"void", "bfloat16"}}}};
  for (const auto& [file, by_name] : causes) {
    const Checkpoint checkpoint = OpenData(file);
    for (const auto& [name, cause] : by_name) {
      const Tensor tensor = checkpoint.at(name);
      EXPECT_THAT([&] { Values(tensor); },
                  ThrowsWith<ArtifactError>(file.string(), name, "unsupported", cause));
    }
  }
  const Checkpoint odd = OpenData("pytorch/unsupported.pt");
  EXPECT_THAT(Values(odd.at("dense")), ElementsAre(1, 0, 0, 0, 1, 0));
  for (const char* name : {"coo", "csr", "meta", "quantised"})
    EXPECT_EQ(odd.at(name).shape(), Shape({2, 3}));
  EXPECT_EQ(OpenData("pytorch/dtensor.pt").at("rows._local_tensor").shape(), Shape({3, 3}));
}

TEST(RealFiles, OfDcpJoinTheMetadataOfEachRank) {
  const Checkpoint joined = OpenData("dcp/per_rank"), whole = OpenData("dcp/four_ranks");
  EXPECT_THAT(joined.names(), ElementsAre("rank", "rows", "step"));
  EXPECT_EQ(Values(joined.at("rows")), Values(whole.at("rows")));
  EXPECT_EQ(joined.at("step").item(), 3);
}

TEST(RealFiles, OfDcpNestTheirPlainValues) {
  const json expected = json::parse(
      R"({"epoch": 7, "groups": [{"lr": 0.5, "betas": [0.25, 0.75]}], "hidden": [null, 5]})");
  for (const Path folder : {"one_rank", "zstd", "safetensors"}) {
    EXPECT_EQ(Metadata(OpenData("dcp" / folder)), expected) << folder;
  }
  EXPECT_EQ(Metadata(OpenData("dcp/torch_2_1"))["args"]["lr"], 0.1);
}

class DamagedRealFiles : public MadeFilesTest {
 protected:
  Path WithFlippedTensor(const Path& relative, const std::string& name) const {
    Path copy = CopyOfData(relative);
    const detail::Origin origin = detail::DataOf(Checkpoint::Open(copy).at(name)).origin.value();
    std::string content = ReadFile(origin.file->path());
    content[origin.offset.value()] ^= 1;
    folder_.Write(origin.file->path().lexically_relative(folder_.path()), content);
    return copy;
  }

  static void ReadEverything(const Path& path) {
    const Checkpoint checkpoint = Checkpoint::Open(path);
    Metadata(checkpoint);
    if (ArtifactOf(checkpoint).checksums) ArtifactOf(checkpoint).checksums();
    for (const std::string& name : checkpoint.names())
      DescribeAsTheGeneratorDoes(checkpoint.at(name));
  }
};

TEST_F(DamagedRealFiles, FailTheirCrcWithTheTensorsNamed) {
  EXPECT_THAT(
      Rejection(Checkpoint::Open(WithFlippedTensor("pytorch/views.pt", "base")), IsIntact()),
      AllOf(HasSubstr("CRC"), HasSubstr("base"), HasSubstr("tied")));
  EXPECT_THAT(Rejection(Checkpoint::Open(WithFlippedTensor("numpy/stored.npz", "f8")), IsIntact()),
              HasSubstr("f8"));
  EXPECT_THAT(Rejection(Checkpoint::Open(WithFlippedTensor("dcp/four_ranks", "step")), IsIntact()),
              AllOf(HasSubstr("step"), HasSubstr(".distcp")));
  EXPECT_THAT(ArtifactOf(OpenData("pytorch/no_crc.pt")).checksums(), IsEmpty());
}

// What to copy and open, and the file of the copy to damage.
const std::pair<Path, Path> kFilesToDamage[] = {{"pytorch/bare.pt", "bare.pt"},
                                                {"pytorch/objects.pt", "objects.pt"},
                                                {"pytorch/protocol_2.pt", "protocol_2.pt"},
                                                {"pytorch/deflated.pt", "deflated.pt"},
                                                {"pytorch/script.pt", "script.pt"},
                                                {"pytorch/legacy.pt", "legacy.pt"},
                                                {"modules/hidden.pt", "hidden.pt"},
                                                {"modules/protocol_0.pt", "protocol_0.pt"},
                                                {"modules/program.pt2", "program.pt2"},
                                                {"numpy/version_2.npy", "version_2.npy"},
                                                {"numpy/stored.npz", "stored.npz"},
                                                {"dcp/four_ranks", "four_ranks/.metadata"},
                                                {"dcp/zstd", "zstd/__0_0.distcp"},
                                                {"dcp/safetensors", "safetensors/__0_0.distcp"}};

TEST_F(DamagedRealFiles, AreRefusedWhereverTheyAreCut) {
  for (const auto& [source, file] : kFilesToDamage) {
    const Path copy = CopyOfData(source);
    const auto size = static_cast<std::int64_t>(file_size(folder_ / file));
    for (std::int64_t left = size - 1; left >= 0; left -= size - left < 120 ? 1 : 23) {
      resize_file(folder_ / file, left);
      ASSERT_THROW(Checkpoint::Open(copy), ArtifactError) << file << " cut to " << left;
    }
  }
}

TEST_F(DamagedRealFiles, AreReadOrRefusedWhateverByteIsChanged) {
  std::mt19937 random(1);
  for (const auto& [source, file] : kFilesToDamage) {
    const Path copy = CopyOfData(source);
    const std::string sound = ReadFile(folder_ / file);
    int refused = 0;
    for (int trial = 0; trial < 150; ++trial) {
      std::string content = sound;
      content[random() % content.size()] ^= static_cast<char>(1 << random() % 8);
      std::fstream(folder_ / file) << content;  // In place: truncating waits for the disk.
      try {
        ReadEverything(copy);
      } catch (const ArtifactError&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 0) << file;
  }
}

}  // namespace
}  // namespace ckptest::test
