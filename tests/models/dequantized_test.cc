// Dequantized against the writers' own values, through views, and beside the other checks.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ckptest/layout.h"
#include "ckptest/matchers.h"
#include "io/file.h"
#include "models/scheme_files.h"
#include "support/blocks.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using NamedTensors = std::map<std::string, Tensor>;

constexpr Tolerance kAsItsWriter = {.relerr = 3e-7};

const std::map<std::string, std::string> kEncodings = {
    {"awq", "awq-4"},
    {"bnb-fp4-nested", "bnb-fp4"},
    {"bnb-int8", "bnb-int8"},
    {"bnb-nf4", "bnb-nf4"},
    {"bnb-nf4-as-bf16", "bnb-nf4"},
    {"comfy-e5m2", "fp8-e5m2"},
    {"comfy-nvfp4", "nvfp4"},
    {"compressed-fp8", "fp8-e4m3"},
    {"compressed-int4", "int4"},
    {"compressed-int5", "int5"},
    {"compressed-int8", "int8"},
    {"compressed-mxfp4", "mxfp4"},
    {"compressed-nvfp4", "nvfp4"},
    {"compressed-old-int3", "int3"},
    {"fp4-expert", "mxfp4"},
    {"fp8-blocks", "fp8-e4m3"},
    {"fp8-experts", "fp8-e4m3"},
    {"gpt-oss", "mxfp4"},
    {"gptq-2", "gptq-2"},
    {"gptq-3-shuffled", "gptq-3"},
    {"gptq-4", "gptq-4"},
    {"gptq-8-v2-shuffled", "gptq-8"},
    {"mlx-2", "mlx-2"},
    {"mlx-3", "mlx-3"},
    {"mlx-4-experts", "mlx-4"},
    {"mlx-6", "mlx-6"},
    {"mlx-8", "mlx-8"},
    {"mlx-mxfp4", "mxfp4"},
    {"mlx-mxfp8", "mxfp8"},
    {"mlx-nvfp4", "nvfp4"},
    {"modelopt-nvfp4", "nvfp4"},
};

Tensor WeightIn(const Checkpoint& model) { return model.at(model.names().back()); }

Tensor WithNan(const Tensor& tensor) {
  std::vector<double> values = Values(tensor);
  values.back() = std::nan("");
  return Tensor(tensor.shape(), values).Cast(tensor.dtype());
}

TEST(Dequantized, GivesTheWritersValuesInTheSameBitsOnEveryTarget) {
  for (const auto& each : kEncodings) {
    SCOPED_TRACE(each.first);
    const Checkpoint decoded = Dequantized(Quantised(each.first));
    EXPECT_THAT(decoded, CheckpointNear(ExpectedOf(each.first), kAsItsWriter));
    EXPECT_EQ(WeightIn(decoded).dtype(), DType::kF32);
    EXPECT_EQ(WeightIn(decoded).encoding(), each.second);
    const Checkpoint first = decoded.InMemory();
    ForEachSimdTarget([&] { EXPECT_THAT(decoded, IdenticalTo(first)); });
  }
}

TEST(Dequantized, ReadsFromAnyPosition) {
  for (const auto& [name, encoding] : kEncodings) {
    const Tensor weight = WeightIn(Dequantized(Quantised(name)));
    const std::vector<double> all = Values(weight);
    for (std::int64_t first = 1; first < weight.size(); first += first / 2 + 6) {
      std::vector<double> part(std::min<std::int64_t>(first + 2, weight.size() - first));
      weight.Read(first, part);
      EXPECT_TRUE(std::equal(part.begin(), part.end(), all.begin() + first))
          << name << ' ' << first;
    }
  }
}

TEST(Dequantized, LeavesNothingForASecondTime) {
  for (const auto& [name, encoding] : kEncodings) {
    const Checkpoint once = Dequantized(Quantised(name));
    EXPECT_THAT(Dequantized(once), IdenticalTo(once)) << name;
  }
}

TEST(Dequantized, ListsWithoutReadingWeights) {
  const Checkpoint model = Quantised("gptq-8-v2-shuffled");
  const std::int64_t before = detail::FileBytesRead();
  EXPECT_THAT(Dequantized(model).names(), ElementsAre("model.norm.weight", "model.up.weight"));
  // A JSON file's first bytes are read once more, to see what it is.
  EXPECT_LE(detail::FileBytesRead() - before,
            2 * file_size(DataPath("schemes/gptq-8-v2-shuffled/config.json")));
}

TEST(Dequantized, LeavesPlainTensors) {
  const Checkpoint plain(
      NamedTensors{{"a.weight", Gaussian({4, 4}, 1, DType::kF8_E4M3)},
                   {"b.weight", Gaussian({4, 1}, 2, DType::kBF16)},
                   {"b.scale", Gaussian({1}, 3)},
                   {"attn.k_scale", Gaussian({}, 4)},
                   {"attn.bias", Tensor::From({1, 1, 1, 2}, std::vector<std::uint8_t>{0, 1})},
                   {"ids", Tensor::From({1, 2}, std::vector<std::int32_t>{0, 1})}});
  EXPECT_THAT(Dequantized(plain), IdenticalTo(plain));
  const Checkpoint gguf = Checkpoint::Open(DataPath("gguf/quantised.gguf"));
  EXPECT_THAT(Dequantized(gguf), IdenticalTo(gguf));
}

TEST(Dequantized, DropsActivationScalesAndKeepsBiases) {
  const Tensor one = Gaussian({}, 1);
  const Checkpoint model = Quantised("fp8-blocks")
                               .With("model.up.input_scale", one)
                               .With("model.up.activation_scale", one)
                               .With("model.attn.k_scale", one)
                               .With("model.up.bias", one);
  EXPECT_THAT(Dequantized(model).names(),
              ElementsAre("model.norm.weight", "model.up.bias", "model.up.weight"));
}

TEST(Dequantized, AppliesTheScaleOfGgufsNvfp4) {
  const std::vector<std::byte> bytes(2 * 36, std::byte{0x32});
  const Tensor blocks = Tensor::FromBytes(DType::kNVFP4, {2, 1, 64}, bytes);
  const Checkpoint gguf(NamedTensors{{"up.weight", blocks}, {"up.scale", Tensor({2}, {0.25, 4})}});
  const Checkpoint decoded = Dequantized(gguf);
  EXPECT_THAT(decoded.names(), ElementsAre("up.weight"));
  EXPECT_EQ(decoded.at("up.weight").encoding(), "NVFP4");
  const Tensor expected = JoinRows(1, {0.25 * blocks.Slice(0, 0, 1), 4 * blocks.Slice(0, 1, 2)});
  EXPECT_THAT(decoded.at("up.weight"), TensorNear(expected, {.relerr = 0}));
}

TEST(Dequantized, CommutesWithViewsOnNames) {
  const auto underscored = [](std::string name) {
    std::ranges::replace(name, '.', '_');
    return name;
  };
  for (const auto& [name, encoding] : kEncodings) {
    SCOPED_TRACE(name);
    const Checkpoint model = Quantised(name);
    const Checkpoint decoded = Dequantized(model);
    EXPECT_THAT(Dequantized(model.Under("model.up.")), IdenticalTo(decoded.Under("model.up.")));
    EXPECT_THAT(Dequantized(model.Select("*.up.*")), IdenticalTo(decoded.Select("*.up.*")));
    EXPECT_THAT(Dequantized(model.Renamed(underscored)), IdenticalTo(decoded.Renamed(underscored)));
  }
}

TEST(Dequantized, FollowsMapTensors) {
  const Checkpoint doubled =
      Quantised("awq").MapTensors([](const std::string& name, const Tensor& t) {
        return name.ends_with("scales") ? 2 * t : t;
      });
  EXPECT_THAT(WeightIn(Dequantized(doubled)),
              TensorNear(2 * WeightIn(ExpectedOf("awq")), kAsItsWriter));
}

TEST(Dequantized, FindsALayersSettingsByItsStoredName) {
  const TempDir mlx;
  const std::string overridden =
      R"({"mode": "mxfp4", "bits": 4, "group_size": 32, "model.up": {"bits": 3, "group_size": 64}})";
  EXPECT_THAT(Dequantized(CopyWithSettings("mlx-3", overridden, mlx).Under("model.")),
              CheckpointNear(ExpectedOf("mlx-3").Under("model."), kAsItsWriter));
  for (const std::string target : {"model.up", "re:.*\\\\.u", "re:(?!lm_head)"}) {
    const TempDir folder;
    const Checkpoint model = CopyWithSettings(
        "compressed-int5",
        R"({"config_groups": {"group_0": {"weights": {"num_bits": 4}}, "group_1": {"targets": [")" +
            target + R"("], "weights": {"num_bits": 5, "strategy": "channel"}}}})",
        folder);
    EXPECT_THAT(Dequantized(model), CheckpointNear(ExpectedOf("compressed-int5"), kAsItsWriter));
  }
  const TempDir gptq;
  const std::string dynamic = R"({"bits": 8, "dynamic": {"-:.*gate": {}, "+:.*up": {"bits": 4}}})";
  EXPECT_THAT(Dequantized(CopyWithSettings("gptq-4", dynamic, gptq).Except("*.g_idx")),
              CheckpointNear(ExpectedOf("gptq-4"), kAsItsWriter));
}

TEST(Dequantized, TakesAConfigurationFromElsewhere) {
  const TempDir folder;
  EXPECT_THAT(Dequantized(CopyWithoutConfig("gptq-4", folder),
                          {.config = DataPath("schemes/gptq-4/config.json")}),
              CheckpointNear(ExpectedOf("gptq-4"), kAsItsWriter));
  EXPECT_THAT([&] { Dequantized(Quantised("gptq-4"), {.config = folder / "absent.json"}); },
              ThrowsWith<ArtifactError>("absent.json"));
}

TEST(Dequantized, NeedsNoConfigurationWhereTheTensorsTellAll) {
  for (const char* name :
       {"compressed-fp8", "compressed-nvfp4", "compressed-mxfp4", "gpt-oss", "modelopt-nvfp4"}) {
    const TempDir folder;
    EXPECT_THAT(Dequantized(CopyWithoutConfig(name, folder)),
                CheckpointNear(ExpectedOf(name), kAsItsWriter));
  }
}

TEST(Dequantized, ReadsComfysFormatsFromTheHeader) {
  const std::string file = ReadFile(DataPath("schemes/comfy-nvfp4/model.safetensors"));
  const std::size_t end = 8 + static_cast<unsigned char>(file[0]) + 256 * file[1];
  nlohmann::json header = nlohmann::json::parse(file.substr(8, end - 8));
  header["__metadata__"]["_quantization_metadata"] = R"({"layers": {"up": {"format": "nvfp4"}}})";
  header["unrelated"] = header["model.up.comfy_quant"];
  header.erase("model.up.comfy_quant");
  const TempDir folder;
  const Path path = folder.Write("m.safetensors", WithLength(header.dump()) + file.substr(end));
  EXPECT_THAT(Dequantized(Checkpoint::Open(path)).Except("unrelated"),
              CheckpointNear(ExpectedOf("comfy-nvfp4"), kAsItsWriter));
}

TEST(Dequantized, KeepsTheFileAndTheScalesBehindIt) {
  for (const auto& [name, encoding] : kEncodings) {
    EXPECT_THAT(Quantised(name), ScalesFinite()) << name;
    EXPECT_THAT(Dequantized(Quantised(name)), AllOf(IsIntact(), ScalesFinite())) << name;
  }
  const Checkpoint sound = Quantised("gptq-4");
  EXPECT_EQ(Metadata(Dequantized(sound)), Metadata(sound));
  EXPECT_THAT(Dequantized(sound), AllOf(ScalesWithin(1e-4, 0.1), Not(ScalesWithin(0.1, 1))));
  const Checkpoint broken =
      Dequantized(sound.With("model.up.scales", WithNan(sound.at("model.up.scales"))));
  EXPECT_THAT(Rejection(broken, ScalesFinite()), HasSubstr("model.up.scales"));
  EXPECT_THAT(broken.InMemory(), Not(ScalesFinite()));
  EXPECT_THAT(WeightIn(broken).Transposed(), Not(ScalesFinite()));
}

TEST(Encoding, IsKeptByViewsThatMoveValues) {
  const Tensor weight = WeightIn(Dequantized(Quantised("gptq-4")));
  for (const Tensor& view :
       {weight.Transposed(), weight.Reshaped({-1}), weight.Slice(1, 1, 3),
        weight.Cast(DType::kBF16), weight.InMemory(), JoinRows(1, weight.SplitRows(1, {8, 24}))}) {
    EXPECT_EQ(view.encoding(), "gptq-4");
  }
  EXPECT_EQ((2 * weight).encoding(), "F64");
  EXPECT_EQ(BlockEditor(DType::kQ4_K, {2, 256}).tensor().Transposed().encoding(), "Q4_K");
  EXPECT_EQ(Gaussian({2}, 1, DType::kBF16).Cast(DType::kF32).encoding(), "BF16");
  EXPECT_EQ(Gaussian({2}, 1, DType::kF32).Cast(DType::kF16).encoding(), "F16");
}

TEST(DequantizedPipeline, EachComponentHasItsOwnConfiguration) {
  const TempDir dir;
  nlohmann::json index;
  const char* const schemes[] = {"awq", "compressed-int4", "gptq-3-shuffled", "mlx-3",
                                 "comfy-nvfp4"};
  for (const char* scheme : schemes) {
    CopyOfData(Path("schemes") / scheme, dir / scheme);
    index[scheme] = {"transformers", "Model"};
  }
  index["plain"] = {"transformers", "Model"};
  dir.Write("plain/model.safetensors",
            SafetensorsFile({SafetensorsEntryText("a.weight", "[1,2]", 0, 2, "F8_E4M3")}, "88"));
  dir.Write("model_index.json", index.dump());
  const Checkpoint whole = Dequantized(Checkpoint::Open(dir.path()));
  for (const std::string scheme : schemes) {
    EXPECT_THAT(whole.Under(scheme + "."), IdenticalTo(Dequantized(Quantised(scheme))));
  }
  EXPECT_EQ(whole.at("plain.a.weight").encoding(), "F8_E4M3");
}

}  // namespace
}  // namespace ckptest::test
