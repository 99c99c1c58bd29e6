// What IsFaithfulTo pairs, what it forgives, and how it words that.
#include <filesystem>
#include <string>
#include <vector>

#include "ckptest/layout.h"
#include "ckptest/matchers/fidelity.h"
#include "ckptest/matchers/together.h"
#include "settings_files.h"
#include "support/blocks.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

Checkpoint LayoutData(const std::string& name) {
  return Checkpoint::Open(DataPath("layouts") / name);
}

std::string PassText(const Checkpoint& subject, const Checkpoint& source,
                     FidelityOptions options = {}) {
  return Rejection(subject, Not(IsFaithfulTo(source, std::move(options))));
}

Checkpoint Prefixed(const std::string& prefix, const Checkpoint& checkpoint) {
  return checkpoint.Renamed([=](const std::string& name) { return prefix + name; });
}

TEST(FaithfulNames, PairEveryArchitectureAndLeaveNoTensorUnchecked) {
  for (const auto& entry : std::filesystem::directory_iterator(DataPath("layouts"))) {
    const std::string model = entry.path().filename();
    if (!entry.is_directory() || model == "lora") continue;
    SCOPED_TRACE(model);
    const Checkpoint gguf = LayoutData(model + ".gguf");
    const auto faithful = IsFaithfulTo(LayoutData(model));
    EXPECT_THAT(gguf, faithful);
    if (model.ends_with("fp8")) continue;  // Its weights cannot be changed without their scales.
    const std::vector<std::string> names = gguf.Select("*blk.*").names();
    const std::string& name = names[7 * model.size() % names.size()];
    EXPECT_FALSE(faithful.Matches(gguf.Except(name))) << name;
    EXPECT_FALSE(faithful.Matches(gguf.With(name, (1.1 * gguf.at(name)).Cast(DType::kF32))))
        << name;
  }
}

TEST(FaithfulNames, TakeAGgufOnEitherSide) {
  for (const std::string model : {"gemma", "qwen35_q8_0", "deepseek3_q8_0"}) {
    const Checkpoint gguf = LayoutData(model + ".gguf");
    EXPECT_THAT(gguf, IsFaithfulTo(gguf));
    EXPECT_THAT(InHuggingFaceLayout(gguf), IsFaithfulTo(LayoutData(model)));
  }
  EXPECT_THAT(LayoutData("gemma"), IsFaithfulTo(LayoutData("gemma.gguf")));
}

TEST(FaithfulNames, ForgiveAWrapperButNoSingleRename) {
  const Checkpoint model = LayoutData("olmo2").InMemory();
  EXPECT_THAT(PassText(model, Prefixed("_orig_mod.", model)),
              HasSubstr("a wrapper's \"_orig_mod.\""));
  const Checkpoint renamed =
      model.Except("model.norm.*").With("norm.weight", model.at("model.norm.weight"));
  EXPECT_THAT(Rejection(renamed, IsFaithfulTo(model)), HasSubstr("2 of 15 tensors fail"));
  EXPECT_THAT([&] { IsFaithfulTo(model).Matches(LayoutData("mamba")); },
              ThrowsWith<UsageError>("nothing can be compared"));
}

TEST(FaithfulNames, ForgiveWhatTheConverterDropsOnlyIfItIsTheConverter) {
  const Checkpoint source = LayoutData("gemma3");
  const Tensor some = Gaussian({2, 2}, 1);
  const Checkpoint seeing = source.With("vision_tower.a", some).With("vision_tower.b", some);
  EXPECT_THAT(PassText(LayoutData("gemma3.gguf"), seeing),
              HasSubstr("images and sound (vision_tower.a"));
  EXPECT_THAT(Rejection(source, IsFaithfulTo(seeing)), HasSubstr("vision_tower.a"));
  EXPECT_THAT(LayoutData("gemma3.gguf").With("vision_tower.a", some), Not(IsFaithfulTo(seeing)));
  EXPECT_THAT(PassText(LayoutData("bert.gguf"), LayoutData("bert")), HasSubstr("the pooler"));

  const Checkpoint with_table = source.With("model.rotary_emb.inv_freq", some);
  EXPECT_THAT(source, IsFaithfulTo(with_table));
  EXPECT_THAT(with_table, Not(IsFaithfulTo(source)));
  EXPECT_THAT(source, Not(IsFaithfulTo(source.With("model.attn.bias", Gaussian({2}, 1)))));
}

TEST(FaithfulNames, ForgiveAHeadOnlyIfItIsTied) {
  const Checkpoint tied = LayoutData("gemma");
  const Tensor embedding = tied.at("model.embed_tokens.weight");
  const Tensor other = Gaussian(embedding.shape(), 1);
  EXPECT_THAT(tied.With("lm_head.weight", embedding), IsFaithfulTo(tied));
  EXPECT_THAT(tied.With("lm_head.weight", other), Not(IsFaithfulTo(tied)));
  EXPECT_THAT(tied, IsFaithfulTo(tied.With("lm_head.weight", other)));

  const Checkpoint untied = LayoutData("olmo2");
  const Checkpoint headless = untied.Except("lm_head.*");
  const Checkpoint copied = untied.With("lm_head.weight", untied.at("model.embed_tokens.weight"));
  EXPECT_THAT(Rejection(headless, IsFaithfulTo(untied)), HasSubstr("lm_head.weight"));
  EXPECT_THAT(PassText(headless, copied), HasSubstr("stored once (lm_head.weight)"));
  EXPECT_THAT(copied, Not(IsFaithfulTo(headless)));
}

TEST(FaithfulNames, ForgiveOnlyRowsPastTheLastToken) {
  ModelFiles files;
  const Checkpoint source =
      files.Folder(LlamaConfig(), {}, {{"model.embed_tokens.weight", {6, 16}}});
  EXPECT_THAT(PassText(files.Gguf(LlamaKeys()), source), HasSubstr("the rows past the last token"));
  EXPECT_THAT(
      Rejection(files.Gguf(LlamaKeys(), {{"token_embd.weight", {3, 16}}}), IsFaithfulTo(source)),
      HasSubstr("the shape is [3,16], not [6,16]"));
}

TEST(FaithfulNames, AcceptExpertsStackedOrApart) {
  const Checkpoint apart = LayoutData("qwen2moe");
  const auto stack = [&](const std::string& glob, Shape shape) {
    std::vector<Tensor> parts;
    for (const std::string& name : apart.Select(glob).names()) parts.push_back(apart.at(name));
    return JoinRows(1, parts).Reshaped(std::move(shape));
  };
  const std::string experts = "model.layers.0.mlp.experts.";
  const Checkpoint no_down = apart.Except("*.experts.*.down_proj.*");
  std::vector<Tensor> halves;
  for (const std::string& name : no_down.Select("*.experts.*").names())
    halves.push_back(apart.at(name));
  const auto stacked = [&] {
    return apart.Except("*.experts.*")
        .With(experts + "down_proj", stack("*.experts.*.down_proj.*", {3, 12, 5}))
        .With(experts + "gate_up_proj", JoinRows(1, halves).Reshaped({3, 10, 12}));
  };
  EXPECT_THAT(LayoutData("qwen2moe.gguf"), IsFaithfulTo(stacked()));
  EXPECT_THAT(stacked(), IsFaithfulTo(apart));
  std::swap(halves[2], halves[3]);
  EXPECT_THAT(Rejection(apart, IsFaithfulTo(stacked())), HasSubstr("experts.1.gate_proj"));
  EXPECT_THAT(stacked(), Not(IsFaithfulTo(apart)));
}

TEST(FaithfulNames, IgnoreByEitherSidesName) {
  const Checkpoint source = LayoutData("olmo2");
  const Checkpoint gguf =
      LayoutData("olmo2.gguf").With("blk.0.ffn_up.weight", Gaussian({7, 12}, 1));
  EXPECT_THAT(
      Rejection(gguf, IsFaithfulTo(source)),
      HasSubstr("model.layers.0.mlp.up_proj.weight  F32[7,12] (blk.0.ffn_up.weight) is not"));
  for (const char* glob : {"blk.0.ffn_up.*", "*.up_proj.*"}) {
    EXPECT_THAT(PassText(gguf, source, {.ignore = {glob}}),
                HasSubstr("was ignored (model.layers.0.mlp.up_proj"));
  }
  EXPECT_THAT([&] { IsFaithfulTo(source, {.ignore = {"*"}}).Matches(gguf); },
              ThrowsWith<UsageError>("nothing to check"));
  EXPECT_THAT([&] { return IsFaithfulTo(source, {.slack = 0}); }, ThrowsWith<UsageError>("slack"));
}

TEST(FaithfulSettings, LeadAFailureEvenIfTheTensorsCannotBePaired) {
  ModelFiles files;
  const Checkpoint source =
      files.Folder(LlamaConfig(), {}, {{"model.layers.0.self_attn.q_proj.weight", {16, 16}}});
  const auto with_heads = [&](const std::string& heads) {
    return files.Gguf(LlamaKeys(R"({".attention.head_count": )" + heads + "}"),
                      {{"blk.0.attn_q.weight", {16, 16}}});
  };
  EXPECT_THAT(PassText(with_heads("2"), source), HasSubstr("settings that agree: layers, heads"));
  EXPECT_THAT(Rejection(with_heads("4"), IsFaithfulTo(source)),
              HasSubstr("heads: 4 (llama.attention.head_count)"));
  EXPECT_THAT(Rejection(with_heads("5"), IsFaithfulTo(source)),
              AllOf(HasSubstr("heads: 5"), HasSubstr("no tensor was compared")));
}

TEST(FaithfulSettings, LetTheTieChangeOnlyIfTheHeadStays) {
  const TempDir dir;
  int made = 0;
  const auto model = [&](const std::string& weights, bool is_tied) {
    const Path folder = std::to_string(made++);
    dir.Write(folder / "config.json", nlohmann::json{{"tie_word_embeddings", is_tied}}.dump());
    return Checkpoint::Open(
        dir.Write(folder / "model.safetensors",
                  ReadFile(DataPath("layouts") / weights / "model.safetensors")));
  };
  EXPECT_THAT(Rejection(model("olmo2", true), IsFaithfulTo(model("olmo2", false))),
              HasSubstr("tie: true (tie_word_embeddings), but the source has a head of its own"));
  EXPECT_THAT(Rejection(model("gemma", false), IsFaithfulTo(model("gemma", true))),
              HasSubstr("with no head stored"));

  ModelFiles files;
  const Shapes embedding = {{"model.embed_tokens.weight", {4, 16}}};
  const Shapes both = {*embedding.begin(), {"lm_head.weight", {4, 16}}};
  const Checkpoint copied = files.Folder(LlamaConfig(), {}, both);
  const Checkpoint tied =
      files.Folder(LlamaConfig(R"({"tie_word_embeddings": true})"), {}, embedding);
  EXPECT_THAT(copied, IsFaithfulTo(tied));
  EXPECT_THAT(tied, IsFaithfulTo(copied));
  EXPECT_THAT(files.Folder(LlamaConfig(), {}, embedding), Not(IsFaithfulTo(copied)));
}

TEST(FaithfulSettings, CannotJudgeARotation) {
  ModelFiles files;
  const Checkpoint rotated = files.Folder(LlamaConfig(R"({"quantization_config":
      {"quant_method": "compressed-tensors", "transform_config": {"config_groups": {"R1": {}}}}})"));
  EXPECT_THAT([&] { IsFaithfulTo(files.Folder(LlamaConfig())).Matches(rotated); },
              ThrowsWith<ArtifactError>("a rotation cannot be judged"));

  const Tensor table = Gaussian({16, 64}, 1);
  const Tensor turned = table.Reshaped({16, 8, 8}).Transposed().Reshaped({16, 64});
  EXPECT_THAT(Rejection(Checkpoint({{"wte.weight", turned}}),
                        IsFaithfulTo(Checkpoint({{"wte.weight", table}}))),
              HasSubstr("the weights were rotated"));
}

TEST(IsFaithfulTo, SharesAPassAndDescribesItself) {
  const Checkpoint source = LayoutData("qwen35_q8_0");
  const auto both = InOnePass({IsFaithfulTo(source), IsRoundedFrom(source)});
  EXPECT_THAT(LayoutData("qwen35_q8_0.gguf"), both);
  EXPECT_THAT(LayoutData("qwen35_q8_0.gguf").Except("output_norm.*"), Not(both));
  EXPECT_THAT(
      ::testing::DescribeMatcher<const Checkpoint&>(IsFaithfulTo(source, {.slack = 2}), true),
      AllOf(StartsWith("is not faithful to "), HasSubstr("with a slack of 2")));
}

}  // namespace
}  // namespace ckptest::test
