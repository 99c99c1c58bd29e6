// The files here were written by transformers, PEFT and llama.cpp's converter.
#include <filesystem>
#include <string>
#include <vector>

#include "ckptest/layout.h"
#include "ckptest/matchers/comparison.h"
#include "ckptest/matchers/scales.h"
#include "ckptest/matchers/types.h"
#include "ckptest/matchers/values.h"
#include "models/layouts/gguf_layout.h"
#include "support/blocks.h"

namespace ckptest::test {
namespace {

using ::testing::HasSubstr;

Checkpoint GgufOf(const std::string& model) {
  return Checkpoint::Open(DataPath("layouts") / (model + ".gguf"));
}

Checkpoint OriginalOf(const std::string& model) {
  const Checkpoint source = Dequantized(Checkpoint::Open(DataPath("layouts") / model));
  return source.Except("pooler.*");
}

std::vector<std::string> ConvertedModels() {
  std::vector<std::string> models;
  for (const auto& entry : std::filesystem::directory_iterator(DataPath("layouts"))) {
    if (entry.is_directory() && entry.path().stem() != "lora")
      models.push_back(entry.path().stem());
  }
  return models;
}

Tolerance ToleranceOfModel(const std::string& model) {
  return {.relerr = model.ends_with("q8_0") ? 0.01 : 1e-6};
}

TEST(Architectures, AreUndoneAndDoneAgain) {
  ASSERT_GT(ConvertedModels().size(), 30);
  for (const std::string& model : ConvertedModels()) {
    SCOPED_TRACE(model);
    const Checkpoint gguf = Dequantized(GgufOf(model));
    const Checkpoint source = OriginalOf(model);
    EXPECT_THAT(InHuggingFaceLayout(gguf), CheckpointNear(source, ToleranceOfModel(model)));

    const detail::GgufLayout layout(gguf);
    for (std::size_t index = 0; index < gguf.names().size(); ++index) {
      for (const detail::Conversion& conversion : layout.At(index)) {
        std::vector<Tensor> parts;
        for (const auto& target : conversion.restored) parts.push_back(source.at(target.name));
        if (parts.empty()) continue;
        parts = conversion.convert(parts);
        ASSERT_EQ(parts.size(), conversion.stored.size());
        for (std::size_t i = 0; i < parts.size(); ++i) {
          EXPECT_THAT(conversion.stored[i].tensor, TensorNear(parts[i], ToleranceOfModel(model)));
        }
      }
    }
  }
}

// Any shape at all, in place of any tensor, is either restored or refused by name.
TEST(Architectures, RefuseShapesThatDoNotFit) {
  const Shape shapes[] = {{}, {0}, {7}, {0, 0}, {11, 3}, {3, 0, 2}, {2, 3, 5}, {1, 2, 1, 2}};
  for (const char* model : {"llama_fused", "qwen3next_fused", "qwen35_mtp", "deepseek3", "gpt_oss",
                            "glm4_mrope", "mamba2"}) {
    const Checkpoint gguf = GgufOf(model).Select("blk.0.*").Except("*norm*");
    std::size_t turn = 0;
    for (const std::string& name : gguf.names()) {
      for (int i = 0; i < 3; ++i) {
        try {
          InHuggingFaceLayout(gguf.With(name, Gaussian(shapes[turn++ % std::size(shapes)], 1)));
        } catch (const ArtifactError& error) {
          EXPECT_THAT(error.what(), ::testing::AllOf(HasSubstr(".gguf"), HasSubstr(name)));
        }
      }
    }
  }
}

TEST(Architectures, KeepBlocksOrElseTheEncodingAndTheScales) {
  EXPECT_THAT(InHuggingFaceLayout(GgufOf("qwen35_q8_0")).Select("*linear_attn.*_proj*"),
              EveryTensor(HasDType(DType::kQ8_0)));
  for (const auto& [model, name] : {std::pair("deepseek3_q8_0", "self_attn.kv_b_proj.weight"),
                                    std::pair("gpt_oss_q8_0", "mlp.experts.gate_up_proj")}) {
    const Tensor decoded = InHuggingFaceLayout(GgufOf(model)).Under("model.layers.0.").at(name);
    EXPECT_EQ(decoded.encoding(), "Q8_0");
    EXPECT_THAT(decoded, ScalesFinite());
  }
  const Checkpoint gemma = InHuggingFaceLayout(GgufOf("gemma"));
  EXPECT_EQ(gemma.at("model.norm.weight").encoding(), "F32");

  const Checkpoint gguf = GgufOf("deepseek3_q8_0");
  const std::string values = "blk.0.attn_v_b.weight";
  EXPECT_EQ(
      InHuggingFaceLayout(gguf.With(values, gguf.at(values).Map(std::negate()).Cast(DType::kF16)))
          .at("model.layers.0.self_attn.kv_b_proj.weight")
          .encoding(),
      "Q8_0+F16");
}

TEST(Architectures, LeaveHalfOfAJoinAsItIs) {
  const Checkpoint restored = InHuggingFaceLayout(GgufOf("deepseek3").Except("*.attn_k_b.*"));
  EXPECT_THAT(Rejection(restored, CheckpointNear(OriginalOf("deepseek3"), {.relerr = 0.1})),
              ::testing::AllOf(HasSubstr("kv_b_proj"), HasSubstr("attn_v_b")));
}

TEST(Architectures, LetScalesFollowTheirWeights) {
  const Checkpoint restored = InHuggingFaceLayout(GgufOf("mixtral_fp8"));
  const Checkpoint expert = restored.Under("model.layers.0.block_sparse_moe.experts.2.w3.");
  EXPECT_THAT(expert.names(), ::testing::ElementsAre("scale", "weight"));
  EXPECT_THAT(expert.at("weight"), HasDType(DType::kF8_E4M3));
  EXPECT_THAT(Dequantized(restored), CheckpointNear(OriginalOf("mixtral_fp8"), {.relerr = 1e-6}));
}

TEST(Architectures, ApplyScalesThatCannotFollow) {
  const Checkpoint gguf = GgufOf("llama4").Select("*.ffn_down_exps.*");
  const std::string name = "blk.0.ffn_down_exps.weight";
  const Tensor codes = gguf.at(name).Cast(DType::kF8_E4M3);
  const auto restored = [&](float scale) {
    const Tensor scales = Tensor::From({3}, std::vector{scale, scale, scale});
    return InHuggingFaceLayout(gguf.With(name, codes).With("blk.0.ffn_down_exps.scale", scales));
  };
  EXPECT_THAT(restored(4), CheckpointNear(4 * OriginalOf("llama4").Select("*.experts.down_proj"),
                                          {.relerr = 0.05}));
  EXPECT_THAT(restored(NAN), ::testing::Not(ScalesFinite()));
}

TEST(LoraGguf, HasTheNamesOfPeft) {
  const Checkpoint adapter = OriginalOf("lora");
  const Checkpoint alone = InHuggingFaceLayout(GgufOf("lora"));
  EXPECT_EQ(alone.names(), adapter.names());
  const std::string permuted = "*_attn.*.lora_B.*";
  EXPECT_THAT(alone.Except(permuted), IdenticalTo(adapter.Except(permuted)));
  EXPECT_THAT([&] { ::testing::Value(alone, IdenticalTo(adapter)); },
              ThrowsWith<ArtifactError>("llama.attention.head_count", "base model's config.json"));

  const TempDir dir;
  dir.Write("config.json", ReadFile(DataPath("layouts/llama_fused/config.json")));
  const Path beside = dir.Write("lora.gguf", ReadFile(DataPath("layouts/lora.gguf")));
  EXPECT_THAT(InHuggingFaceLayout(Checkpoint::Open(beside)), IdenticalTo(adapter));
}

}  // namespace
}  // namespace ckptest::test
