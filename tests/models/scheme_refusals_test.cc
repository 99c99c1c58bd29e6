// What Dequantized must refuse. Each refusal names the tensor and the reason.
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ckptest/layout.h"
#include "ckptest/matchers/comparison.h"
#include "ckptest/summary.h"
#include "models/scheme_files.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

void ExpectRefused(const Checkpoint& model, const std::string& reason) {
  EXPECT_THAT([&] { Summarize(Dequantized(model)); },
              ThrowsWith<ArtifactError>("cannot dequantise model.up.", reason));
}

TEST(SchemeRefusal, OfSettingsThatAreUnknownOrThatTheShapesContradict) {
  const auto weights = [](const std::string& patch) {
    return R"({"config_groups": {"group_0": {"weights": )" + patch + "}}}";
  };
  const std::string cases[][3] = {
      {"gptq-4", R"({"checkpoint_format": "marlin"})", "\"marlin\" is not supported"},
      {"gptq-4", R"({"is_marlin_format": true})", "\"marlin\" is not supported"},
      {"gptq-4", R"({"format": "bitblas"})", "\"bitblas\" is not supported"},
      {"gptq-4", R"({"pack_dtype": "int16"})", "\"int16\" is not supported"},
      {"gptq-4", R"({"bits": 5})", "5 bits is not supported"},
      {"gptq-4", R"({"bits": 8})", "for GPTQ with 8 bits in groups of 24"},
      {"gptq-4", R"({"bits": "four"})", "\"bits\" is \"four\", not an integer"},
      {"gptq-4", R"({"group_size": 32})", "is [3,32], but for GPTQ with 4 bits in groups of 32"},
      {"gptq-4", R"({"group_size": 0})", "group_size of 0"},
      {"gptq-4", R"({"quant_method": "awq", "group_size": 8})", "for AWQ GEMM"},
      {"gptq-4", R"({"quant_method": "fp8"})", "quant_method of config.json is \"fp8\""},
      {"gptq-4", R"({"quant_method": "novel"})", "\"novel\" of config.json is unknown"},
      {"awq", R"({"version": "GEMV"})", "\"gemv\" is not supported"},
      {"awq", R"({"group_size": 16})", "groups of 16 it must be [4,16]"},
      {"awq", R"({"quant_method": "gptq"})", "for GPTQ"},
      {"fp8-blocks", R"({"weight_block_size": [16, 8]})", "blocks of 16x8 it must be [1,5]"},
      {"fp8-blocks", R"({"weight_block_size": [0, 8]})", "weight_block_size of [0,8]"},
      {"fp8-blocks", R"({"weight_block_size": null})", "gives no block size"},
      {"fp4-expert", R"({"expert_dtype": "fp8"})", "blocks of 128x128"},
      {"compressed-int4", R"({"format": "marlin-24"})", "\"marlin-24\" is not supported"},
      {"compressed-int4", R"({"sparsity_config": {"format": "x"}})", "sparsity_config"},
      {"compressed-int4", weights(R"({"num_bits": 8})"), "at the configuration's 8 bits"},
      {"compressed-int4", weights(R"({"group_size": 16})"), "groups of 16"},
      {"compressed-int4", weights(R"({"symmetric": true})"), "weight_zero_point"},
      {"compressed-int5", weights(R"({"symmetric": false})"), "weight_zero_point"},
      {"compressed-int5", weights(R"({"actorder": "group"})"), "weight_g_idx"},
      {"compressed-int5", R"({"config_groups": {"g": {"targets": ["re:("], "weights": {}}}})",
       "regex that cannot be read"},
      {"compressed-fp8", weights(R"({"strategy": "tensor"})"), "one scale in all"},
      {"compressed-nvfp4", weights(R"({"group_size": 32})"), "gives 4 bits in groups of 32"},
      {"modelopt-nvfp4", R"({"quant_algo": "W4A16_AWQ"})", "W4A16_AWQ"},
      {"mlx-8", R"({"bits": 4})", "4 bits in groups of 32"},
      {"mlx-8", R"({"mode": "mxfp8"})", "not U8 or F8_E8M0"},
      {"mlx-8", R"({"mode": "novel"})", "\"novel\" is unknown"},
      {"mlx-mxfp4", R"({"mode": "affine"})", "not floats"},
  };
  for (const auto& [name, patch, reason] : cases) {
    SCOPED_TRACE(patch);
    const TempDir folder;
    ExpectRefused(CopyWithSettings(name, patch, folder), reason);
  }
}

TEST(SchemeRefusal, OfALoneFileThatIsAmbiguous) {
  for (const char* name :
       {"gptq-4", "awq", "fp8-blocks", "fp8-experts", "fp4-expert", "compressed-int4", "mlx-8"}) {
    SCOPED_TRACE(name);
    const TempDir folder;
    ExpectRefused(CopyWithoutConfig(name, folder), "ambiguous without its configuration");
  }
}

// Whether a view leaves the part out or the file never had it, as with a lone shard.
TEST(SchemeRefusal, OfAWeightThatLacksAnyPart) {
  for (const auto& entry : std::filesystem::directory_iterator(DataPath("schemes"))) {
    const std::string name = entry.path().filename();
    if (name == "expected") continue;
    const Checkpoint model = Quantised(name);
    const Path config = exists(entry.path() / "config.json") ? entry.path() : Path();
    for (const std::string& part : model.Select("model.up.*").names()) {
      const bool is_dispensable = part.ends_with("input_scale") || part.ends_with("_format") ||
                                  (part.ends_with(".g_idx") && !name.ends_with("shuffled"));
      // Without its weight, a scale of a common name is a plain parameter.
      const bool is_weight =
          part.ends_with(".weight") || part.ends_with("proj") || part.ends_with("blocks");
      if (is_dispensable || is_weight) continue;
      SCOPED_TRACE(name + ' ' + part);
      ExpectRefused(model.Except(part), "");
      if (name == "comfy-e5m2" && part.ends_with("comfy_quant")) continue;  // Then it is plain FP8.
      std::map<std::string, Tensor> rest;
      for (const std::string& kept : model.Except(part).names()) {
        const detail::Bytes bytes = detail::BytesOf(model.at(kept));
        rest[kept] = detail::MakeTensor({model.at(kept).dtype(), model.at(kept).shape(), bytes});
      }
      EXPECT_THAT([&] { Dequantized(Checkpoint(rest), {.config = config}); },
                  ThrowsWith<ArtifactError>("cannot dequantise model.up."));
    }
  }
}

TEST(SchemeRefusal, OfAScaleWithoutItsWeight) {
  ExpectRefused(Quantised("fp8-blocks").Except("*.up.weight"), "the weight that it belongs to");
}

TEST(SchemeRefusal, OfAScaleWithACommonNameIfItsNamesakesHaveWeights) {
  const Checkpoint mlx = Quantised("mlx-8");
  EXPECT_THAT([&] { Dequantized(mlx.With("model.down.scales", mlx.at("model.up.scales"))); },
              ThrowsWith<ArtifactError>("model.down.scales", "the weight that it belongs to"));
  EXPECT_TRUE(Dequantized(mlx.With("gate.scales", Gaussian({8}, 1))).contains("gate.scales"));
}

TEST(SchemeRefusal, SparesASparsityConfigWhoseStorageIsDense) {
  const TempDir folder;
  const Checkpoint dense =
      CopyWithSettings("compressed-int4", R"({"sparsity_config": {"format": "dense"}})", folder);
  EXPECT_THAT(Dequantized(dense), IdenticalTo(Dequantized(Quantised("compressed-int4"))));
}

TEST(SchemeRefusal, OfALostGroupIndexIfAnyFileSaysThatColumnsAreShuffled) {
  const TempDir folder;
  folder.Write("quantize_config.json", R"({"bits": 4, "group_size": 24, "desc_act": true})");
  ExpectRefused(CopyWithSettings("gptq-4", R"({"desc_act": false})", folder).Except("*.g_idx"),
                "g_idx");
}

TEST(SchemeRefusal, OfAGroupIndexOutOfRange) {
  for (const std::int32_t bad : {-1, 3, INT32_MAX}) {
    std::vector<std::int32_t> groups(64);
    groups[17] = bad;
    ExpectRefused(
        Quantised("gptq-4").With("model.up.g_idx", Tensor::From({64}, groups)),
        "\"model.up.g_idx\" is out of range: it puts column 17 in group " + std::to_string(bad));
  }
}

TEST(SchemeRefusal, OfDescriptorsThatDoNotFit) {
  const auto json = [](const std::string& text) {
    return Tensor::From({std::ssize(text)}, std::vector<std::uint8_t>(text.begin(), text.end()));
  };
  const std::string state = "model.up.weight.quant_state.bitsandbytes__nf4";
  const Checkpoint nf4 = Quantised("bnb-nf4");
  ExpectRefused(nf4.With(state, json("{")), "is damaged");
  ExpectRefused(nf4.With(state, json(R"({"shape": [7, 24], "blocksize": 64})")), "[7,24]");
  ExpectRefused(nf4.With(state, json(R"({"shape": [7, 23], "blocksize": 0})")), "blocksize");
  ExpectRefused(nf4.With(state, json(R"({"shape": [7, 23], "blocksize": 32})")), "must be [6]");
  ExpectRefused(Quantised("comfy-nvfp4").With("model.up.comfy_quant", json(R"({"format": "x"})")),
                "\"x\" is not supported");
  ExpectRefused(
      Quantised("bnb-int8").With("model.up.weight_format", Tensor::From({}, std::vector{1})),
      "weight_format is 1");
  ExpectRefused(Quantised("compressed-int4")
                    .With("model.up.weight_shape", Tensor::From({2}, std::vector{12, 64})),
                "weight_shape is [12,64]");
}

TEST(SchemeRefusal, OfTensorsThatWouldChangeTheMeaning) {
  ExpectRefused(Quantised("modelopt-nvfp4").With("model.up.pre_quant_scale", Gaussian({48}, 1)),
                "pre_quant_scale");
  ExpectRefused(Quantised("awq").With("model.up.weight", Gaussian({16, 64}, 1)), "already");
}

TEST(SchemeRefusal, OfAnUnknownSchemeWithoutAConfiguration) {
  const Tensor words = Tensor::From({1, 2}, std::vector{1, 2});
  ExpectRefused(Checkpoint({{"model.up.B", words}, {"model.up.s", Gaussian({1, 2}, 1)}}), "Marlin");
}

}  // namespace
}  // namespace ckptest::test
