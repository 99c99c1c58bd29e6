// The files here were written by transformers and by llama.cpp's converter.
#include "ckptest/layout.h"

#include <string>

#include "ckptest/matchers/comparison.h"
#include "ckptest/matchers/scales.h"
#include "ckptest/matchers/values.h"
#include "support/blocks.h"

namespace ckptest::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Checkpoint Converted(const std::string& model) {
  return Checkpoint::Open(DataPath("quants") / model / "Q8_0.gguf");
}

Checkpoint SourceOf(const std::string& model) {
  return Checkpoint::Open(DataPath("quants") / model / "model.safetensors");
}

// The llama file with `bytes` written over what follows the first `marker`.
class PatchedLlama {
 public:
  PatchedLlama(const std::string& marker, std::size_t skip, const std::string& bytes) {
    std::string file = ReadFile(DataPath("quants/llama/Q8_0.gguf"));
    file.replace(file.find(marker) + marker.size() + skip, bytes.size(), bytes);
    gguf_ = Checkpoint::Open(dir_.Write("patched.gguf", file));
  }

  Checkpoint operator()() const { return InHuggingFaceLayout(gguf_); }

 private:
  TempDir dir_;
  Checkpoint gguf_;
};

TEST(HuggingFaceLayout, UndoesTheConverterForEachArchitecture) {
  for (const char* model : {"llama", "mixtral", "qwen2", "qwen3", "gpt2"}) {
    SCOPED_TRACE(model);
    const Checkpoint restored = InHuggingFaceLayout(Converted(model));
    EXPECT_THAT(restored,
                CheckpointNear(SourceOf(model).StripPrefixes({"transformer."}), {.relerr = 0.01}));
    EXPECT_THAT(restored, ScalesFinite());
  }
}

TEST(HuggingFaceLayout, PermutesBiasesAndKeepsDTypes) {
  const Checkpoint restored = InHuggingFaceLayout(Converted("llama"));
  EXPECT_THAT(restored.Select("*.bias"), CastEqualTo(SourceOf("llama").Select("*.bias")));
  EXPECT_THAT(restored.Select("*_proj.weight"), EveryTensor(HasDType(DType::kQ8_0)));
  EXPECT_THAT(InHuggingFaceLayout(Converted("mixtral")).Select("*.experts.*"),
              EveryTensor(HasDType(DType::kQ8_0)));
}

TEST(HuggingFaceLayout, LeavesOutComputedTablesButKeepsStrangers) {
  const Checkpoint gguf = Converted("llama").Select({"rope_freqs.weight", "output.weight"});
  EXPECT_THAT(InHuggingFaceLayout(gguf.With("blk.0.novel.weight", Gaussian({2}, 1))).names(),
              ElementsAre("blk.0.novel.weight", "lm_head.weight"));
}

TEST(HuggingFaceLayout, WorksOnViews) {
  const Checkpoint keys =
      Converted("llama")
          .Select("*.attn_k.*")
          .MapTensors([](const std::string&, const Tensor& tensor) { return 2 * tensor; });
  EXPECT_THAT(InHuggingFaceLayout(keys),
              CheckpointNear(2 * SourceOf("llama").Select("*.k_proj.*"), {.relerr = 0.01}));
}

TEST(HuggingFaceLayout, ExposesAConverterThatForgotThePermutation) {
  const Checkpoint source = SourceOf("llama");
  const Checkpoint careless = Converted("llama").With(
      "blk.0.attn_k.weight", source.at("model.layers.0.self_attn.k_proj.weight"));
  EXPECT_THAT(Rejection(InHuggingFaceLayout(careless), CheckpointNear(source, {.relerr = 0.1})),
              HasSubstr("k_proj.weight"));
}

TEST(HuggingFaceLayout, NamesTheArchitecturesThatItKnows) {
  const PatchedLlama rwkv("general.architecture", 12, "rwkv7");
  EXPECT_THAT(std::cref(rwkv),
              ThrowsWith<ArtifactError>("patched.gguf", "unsupported architecture \"rwkv7\"",
                                        "bert, ", "llama, llama4, mamba"));
  const PatchedLlama unnamed("general.architectur", 0, "X");
  EXPECT_THAT(std::cref(unnamed), ThrowsWith<ArtifactError>("no general.architecture"));
}

TEST(HuggingFaceLayout, RefusesHeadCountsThatDoNotFit) {
  const PatchedLlama three("attention.head_count_kv", 4, "\3");
  EXPECT_THAT(std::cref(three), ThrowsWith<ArtifactError>("blk.0.attn_k", "3 heads"));
  const PatchedLlama none("attention.head_count_kv", 4, std::string(1, '\0'));
  EXPECT_THAT(std::cref(none), ThrowsWith<ArtifactError>("llama.attention.head_count_kv"));
}

TEST(HuggingFaceLayout, RefusesMisuse) {
  EXPECT_THAT([] { InHuggingFaceLayout(SourceOf("llama")); }, ThrowsWith<UsageError>("GGUF"));
  EXPECT_THAT([] { InHuggingFaceLayout(InHuggingFaceLayout(Converted("llama"))); },
              ThrowsWith<UsageError>("apply it once"));
  EXPECT_THAT(
      [] { InHuggingFaceLayout(Converted("llama").With("lm_head.weight", Gaussian({2}, 1))); },
      ThrowsWith<UsageError>("two tensors", "lm_head.weight"));
}

}  // namespace
}  // namespace ckptest::test
