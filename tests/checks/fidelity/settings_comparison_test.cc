#include <random>

#include "checks/fidelity/settings.h"
#include "ckptest/error.h"
#include "ckptest/layout.h"
#include "settings_files.h"

namespace ckptest::test {
namespace {

using detail::CompareSettings;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

class SettingsTest : public ::testing::Test, protected ModelFiles {
 protected:
  static std::vector<std::string> Lines(const Checkpoint& subject, const Checkpoint& source,
                                        const std::vector<std::string>& ignore = {}) {
    std::vector<std::string> lines;
    for (const auto& one : CompareSettings(subject, source, ignore).differences) {
      lines.push_back(one.text);
    }
    return lines;
  }

  // The names of the differences of a changed GGUF from a changed folder.
  std::string Differing(std::string_view keys, std::string_view config, const Texts& texts = {}) {
    std::vector<std::string> names;
    for (const auto& one :
         CompareSettings(Gguf(LlamaKeys(keys)), Folder(LlamaConfig(config), texts), {})
             .differences) {
      names.push_back(one.name);
    }
    return detail::Join(names, " ");
  }

  const Texts tokenizer_ = {{"tokenizer.json", R"({"added_tokens": [{"id": 2, "content": "</s>"}],
           "model": {"vocab": {"b": 1, "a": 0}, "merges": [["a", "b"]]}})"},
                            {"tokenizer_config.json", R"({"eos_token": {"content": "</s>"}})"}};
};

TEST_F(SettingsTest, GivesBothValuesAndKeysWithTheMostTellingFirst) {
  EXPECT_THAT(
      Lines(Gguf(LlamaKeys(R"({".rope.freq_base": null, ".attention.head_count": 4})")),
            Folder(LlamaConfig())),
      ElementsAre(
          "heads: 4 (llama.attention.head_count), but the source has 2 (num_attention_heads)",
          "rope_base: none (llama.rope.freq_base is absent), but the source has 500000 "
          "(rope_theta)"));
}

TEST_F(SettingsTest, FindsWhatDiffersAndNothingElse) {
  constexpr const char* kCases[][3] = {
      {"{}", "{}", ""},
      {R"({".block_count": 3})", "{}", "layers"},
      {R"({".block_count": 3, ".nextn_predict_layers": 1})", "{}", ""},
      {R"({".attention.head_count_kv": null})", "{}", "kv_heads"},
      {R"({".attention.head_count_kv": [0, 1]})", "{}", ""},
      {R"({".attention.layer_norm_rms_epsilon": 1e-6})", "{}", "epsilon"},
      {R"({".context_length": 33})", "{}", "context_length"},
      {"{}", R"({"head_dim": 4})", "head_size value_size rope_dimensions"},
      {"{}", R"({"num_local_experts": 4})", "experts"},
      {"{}", R"({"rope_theta": null, "rope_parameters": {"rope_theta": 5e5}})", ""},
      {"{}", R"({"rope_theta": null})", "rope_base"},  // Llama's default is known.
      {"{}", R"({"rope_theta": null, "num_key_value_heads": null, "model_type": "new"})", ""},
      {"{}", R"({"rope_scaling": {"type": "linear", "factor": 2}})", "rope_scaling rope_factor"},
      {R"({".rope.scaling.factor": 2.0})", "{}", "rope_scaling"},
      {"{}", R"({"rope_scaling": {"type": "dynamic", "factor": 2}})", ""},
      {"{}", R"({"sliding_window": 8})", ""},
      {R"({"general.architecture": "phi3"})", R"({"sliding_window": 8})", "sliding_window"},
      {R"({"general.architecture": "gemma", ".rope.freq_base": null})", "{}", ""},
      {R"({"general.architecture": "bert", ".context_length": 30})",
       R"({"model_type": "roberta", "pad_token_id": 1})", ""},
      {"{}", R"({"hidden_size": 99, "text_config": {"hidden_size": 16}})", ""},
  };
  for (const auto& [keys, config, names] : kCases) {
    EXPECT_EQ(Differing(keys, config), names) << keys << config;
  }
}

TEST_F(SettingsTest, SaysWhatItCouldNotCompare) {
  const Checkpoint gguf = Gguf(LlamaKeys());
  const auto windowed = CompareSettings(gguf, Folder(LlamaConfig(R"({"sliding_window": 8})")), {});
  EXPECT_THAT(windowed.not_compared,
              ElementsAre("sliding_window", "tokenizer (the source has none)"));
  EXPECT_THAT(windowed.compared, Contains("rope_base"));
  EXPECT_THAT(CompareSettings(gguf, Folder(nullptr), {}).not_compared,
              ElementsAre("settings (the source has none)"));
  EXPECT_THAT(CompareSettings(Checkpoint({{"w", Tensor({1}, {1})}}), gguf, {}).not_compared,
              ElementsAre("settings (it has none)"));
  const TempDir dir;
  const Checkpoint pipeline = Checkpoint::Open(CopyOfData("pipeline", dir / "pipeline"));
  EXPECT_THAT(CompareSettings(pipeline, pipeline, {}).not_compared,
              ElementsAre("settings (each part of a pipeline has its own)"));
  EXPECT_THAT(
      CompareSettings(gguf, Folder(LlamaConfig(), {{"tokenizer.model", ""}}), {}).not_compared,
      ElementsAre("tokens"));
}

TEST_F(SettingsTest, AGlobIgnoresByNameOrByEitherKey) {
  const Checkpoint gguf = Gguf(LlamaKeys(R"({".rope.freq_base": 10.0})"));
  const Checkpoint source = Folder(LlamaConfig());
  for (const char* glob : {"rope_b*", "rope_theta", "llama.rope.freq_base", "rope.freq_base"}) {
    const auto result = CompareSettings(gguf, source, {glob});
    EXPECT_THAT(result.differences, IsEmpty()) << glob;
    EXPECT_THAT(result.not_compared, Contains("rope_base (ignored)"));
  }
  EXPECT_EQ(Lines(gguf, source, {"rope", "heads"}).size(), 1);
}

TEST_F(SettingsTest, RecomputesLlama3sTableAndJudgesTheView) {
  const Checkpoint source = Folder(LlamaConfig(R"({"rope_scaling": {"rope_type": "llama3",
      "factor": 8, "original_max_position_embeddings": 16}})"));
  const Checkpoint zeros =
      Gguf(LlamaKeys(), {{"token_embd.weight", {4, 16}}, {"rope_freqs.weight", {4}}});
  const Tensor table({4}, {1.7359413, 8, 8, 8});  // As llama.cpp's converter writes it.
  const Checkpoint gguf = zeros.With("rope_freqs.weight", table);
  const Checkpoint scaled = zeros.With("rope_freqs.weight", 1.01 * table);
  EXPECT_THAT(Lines(gguf, source), IsEmpty());
  EXPECT_THAT(Lines(scaled, source), ElementsAre(HasSubstr("(computed from rope_scaling)")));
  EXPECT_THAT(Lines(scaled, gguf), ElementsAre(StartsWith("rope_freqs: value 0 is 1.")));
  EXPECT_THAT(Lines(gguf.Except("rope_freqs.weight"), source),
              ElementsAre(StartsWith("rope_freqs: none (rope_freqs.weight is absent)")));
  EXPECT_THAT(Lines(gguf, Folder(LlamaConfig())), ElementsAre(HasSubstr("no such scaling")));
  EXPECT_THAT(Lines(InHuggingFaceLayout(zeros), source), ElementsAre(HasSubstr("value 0 is 0")));
}

TEST_F(SettingsTest, ComparesPhi3sFactors) {
  const Checkpoint source = Folder(LlamaConfig(
      R"({"rope_scaling": {"type": "longrope", "long_factor": [2, 3], "short_factor": [1, 1]}})"));
  const Checkpoint gguf = Gguf(LlamaKeys()).With("rope_factors_long.weight", Tensor({2}, {2, 3}));
  EXPECT_THAT(Lines(gguf, source), ElementsAre(StartsWith("rope_factors_short: none")));
  EXPECT_THAT(Lines(gguf.With("rope_factors_short.weight", Tensor({2}, {1, 1})), source),
              IsEmpty());
}

TEST_F(SettingsTest, TwoGgufsAreComparedInEveryKeyOfTheModel) {
  EXPECT_THAT(Lines(Gguf(LlamaKeys(R"({".novel": 1})")),
                    Gguf(LlamaKeys(R"({".novel": 2, "general.name": "other"})"))),
              ElementsAre("novel: 1 (llama.novel), but the source has 2 (llama.novel)"));
}

TEST_F(SettingsTest, ComparesTokensAsTheConverterSpellsThem) {
  EXPECT_EQ(Differing("{}", "{}", tokenizer_), "");
  EXPECT_THAT(Lines(Gguf(LlamaKeys(R"({"tokenizer.ggml.tokens": ["b\n", "a", "</s>"]})")),
                    Folder(LlamaConfig(), tokenizer_)),
              ElementsAre(R"(tokens: 2 differ, and first id 0 is "b\n" (tokenizer.ggml.tokens), )"
                          R"(but the source has "a" (tokenizer.json))"));
  for (const char* tokens : {R"(["a", "b"])", R"(["a", "b", "</s>", "c"])", "null"}) {
    EXPECT_EQ(
        Differing(detail::Cat(R"({"tokenizer.ggml.tokens": )", tokens, "}"), "{}", tokenizer_),
        "tokens");
  }
  EXPECT_EQ(Differing(R"({"tokenizer.ggml.model": "bert",
                          "tokenizer.ggml.tokens": ["\u2581a", "b", "[SEP]"]})",
                      "{}",
                      {{"vocab.txt",
                        "\xef\xbb\xbf"
                        "a\r\n##b\r\n[SEP]\r\n"}}),
            "");
  EXPECT_EQ(Differing(R"({"tokenizer.ggml.model": "t5"})", "{}",
                      {{"tokenizer.json", R"({"added_tokens": [{"content": "<extra>", "id": 3}],
                           "model": {"vocab": [["a", 0], ["b", -1.5], ["</s>", 0]]}})"}}),
            "");
}

TEST_F(SettingsTest, AnyOneChangedTokenIsFound) {
  std::mt19937 random(7);
  nlohmann::json keys = LlamaKeys();
  nlohmann::json vocabulary;
  for (int id = 0; id < 50; ++id) {
    keys["tokenizer.ggml.tokens"][id] = detail::Cat(random(), "\"\xc3\xa9", id);
    vocabulary[keys["tokenizer.ggml.tokens"][id].get<std::string>()] = id;
  }
  const Checkpoint source = Folder(LlamaConfig(), {{"vocab.json", vocabulary.dump()}});
  EXPECT_THAT(Lines(Gguf(keys), source), IsEmpty());
  for (int trial = 0; trial < 5; ++trial) {
    nlohmann::json changed = keys;
    const std::size_t id = random() % 50;
    changed["tokenizer.ggml.tokens"][id] = "x";
    EXPECT_THAT(Lines(Gguf(changed), source),
                ElementsAre(HasSubstr(detail::Cat("id ", id, " is"))));
  }
}

TEST_F(SettingsTest, TheEndTokenIsOneOfTheSources) {
  Texts texts = tokenizer_;
  EXPECT_EQ(Differing(R"({"tokenizer.ggml.eos_token_id": 1})", "{}", texts), "eos_token");
  EXPECT_EQ(Differing(R"({"tokenizer.ggml.eos_token_id": null})", "{}", texts), "eos_token");
  texts["generation_config.json"] = R"({"eos_token_id": [2, 1]})";
  EXPECT_EQ(Differing(R"({"tokenizer.ggml.eos_token_id": 1})", "{}", texts), "");
  const Checkpoint two_ends = Folder(LlamaConfig(), texts);
  texts["generation_config.json"] = R"({"eos_token_id": 2})";
  EXPECT_THAT(Lines(Folder(LlamaConfig(), texts), two_ends),
              ElementsAre(HasSubstr(R"(and 1 "b" (eos_token_id in generation_config.json))")));
}

TEST_F(SettingsTest, ComparesChatTemplatesWhereverTheyLie) {
  constexpr std::string_view kKeys = R"({"tokenizer.chat_template": "hi\n{{ x }}"})";
  Texts texts = tokenizer_;
  EXPECT_EQ(Differing(kKeys, "{}", texts), "chat_template");
  texts["tokenizer_config.json"] = R"({"chat_template": [
      {"name": "default", "template": "hi\n{{ x }}"}, {"name": "tool-use", "template": "t"}]})";
  EXPECT_EQ(Differing(kKeys, "{}", texts), "chat_template.tool_use");
  texts["chat_template.jinja"] = "a\r\nb";
  EXPECT_EQ(Differing(R"({"tokenizer.chat_template": "a\r\nb"})", "{}", texts), "");
  texts["chat_template.jinja"] = "hi\r\n{{ y }}";
  EXPECT_THAT(Lines(Gguf(LlamaKeys(kKeys)), Folder(LlamaConfig(), texts)),
              ElementsAre(R"(chat_template: from byte 6 on, "x }}" (tokenizer.chat_template), )"
                          R"(but the source has "y }}" (chat_template.jinja))"));
}

TEST_F(SettingsTest, ABrokenFileIsNamed) {
  const Checkpoint gguf = Gguf(LlamaKeys());
  for (const char* name : {"config.json", "tokenizer.json", "tokenizer_config.json"}) {
    const Checkpoint source = Folder(LlamaConfig(), {{name, R"({"model": {"vocab": )"}});
    EXPECT_THAT([&] { CompareSettings(gguf, source, {}); }, ThrowsWith<ArtifactError>(name));
  }
}

}  // namespace
}  // namespace ckptest::test
