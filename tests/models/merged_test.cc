// Merged, against what PEFT made of the adapters in tests/data/adapters.
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "ckptest/json.h"
#include "ckptest/layout.h"
#include "ckptest/matchers.h"
#include "models/adapters/lora_settings.h"
#include "models/config/python_regex.h"
#include "models/scheme_files.h"

namespace ckptest::test {
namespace {

class Merging : public ::testing::Test {
 protected:
  static Checkpoint Open(const Path& name) { return Checkpoint::Open(DataPath("adapters" / name)); }

  static Checkpoint WithAll(Checkpoint base, const Checkpoint& changed) {
    for (const std::string& name : changed.names()) base = base.With(name, changed.at(name));
    return base;
  }

  static Checkpoint ByPeft(const Checkpoint& base, const std::string& name) {
    return WithAll(base, Open("merged/" + name + ".safetensors"));
  }

  // A copy of an adapter, with a JSON merge patch applied to its configuration.
  Checkpoint Patched(const std::string& name, const std::string& patch) {
    const Path copy = CopyOfData("adapters/" + name, dir_ / std::to_string(++copies_));
    nlohmann::json config = ReadJson(copy / "adapter_config.json");
    config.merge_patch(nlohmann::json::parse(patch));
    dir_.Write(copy / "adapter_config.json", config.dump());
    return Checkpoint::Open(copy);
  }

  detail::LoraSettings SettingsWith(const std::string& keys) const {
    return detail::LoraSettings(dir_.Write("lora.json", R"({"peft_type": "LORA", )" + keys + "}"));
  }

  std::string WhyNot(const Checkpoint& adapter) const { return WhyNot(llama_, adapter); }
  static std::string WhyNot(const Checkpoint& base, const Checkpoint& adapter) {
    try {
      Merged(base, adapter);
    } catch (const ArtifactError& error) {
      return error.what();
    }
    return "(it merged)";
  }

  const Checkpoint llama_ = Open("bases/llama");
  const Checkpoint plain_ = Open("plain");
  const std::string query_ = "model.layers.0.self_attn.q_proj";
  const std::string wrapped_ = "base_model.model." + query_;
  TempDir dir_;
  int copies_ = 0;
};

TEST_F(Merging, GivesWhatPeftGives) {
  const nlohmann::json cases = ReadJson(DataPath("adapters/cases.json"));
  ASSERT_GT(cases.size(), 10U);
  for (const auto& item : cases.items()) {
    SCOPED_TRACE(item.key());
    const Checkpoint base = Open("bases/" + item.value().get<std::string>());
    const Checkpoint merged = Merged(base, Open(item.key()));
    EXPECT_THAT(merged, CheckpointNear(ByPeft(base, item.key()), {.relerr = 1e-6}));
    EXPECT_THAT(merged.SharedWith(base), ::testing::Not(CheckpointNear(base, {.relerr = 1e-3})));
  }
}

TEST_F(Merging, KeepsTheDTypesAndTheNamesOfTheBase) {
  const Checkpoint narrow = llama_.Cast(DType::kBF16);
  EXPECT_THAT(Merged(narrow, Open("saved")),
              IdenticalTo(Merged(narrow.Cast(DType::kF32), Open("saved")).Cast(DType::kBF16)));
  const Checkpoint gpt2 = Open("bases/gpt2");
  EXPECT_THAT(Merged(gpt2.Under("transformer."), Open("gpt2_dora")),
              IdenticalTo(Merged(gpt2, Open("gpt2_dora")).Under("transformer.")));
  const auto same = [](const std::string&, const Tensor& tensor) { return tensor; };
  EXPECT_THAT(Merged(llama_.MapTensors(same), plain_), IdenticalTo(Merged(llama_, plain_)));
}

TEST_F(Merging, ChangesEveryStoredCopyOfATiedTensor) {
  const auto twice = [](const Checkpoint& model) {
    return model.With("lm_head.weight", model.at("model.embed_tokens.weight"));
  };
  const Checkpoint tied = Open("bases/tied");
  EXPECT_THAT(Merged(twice(tied), Open("tied_targets")),
              IdenticalTo(twice(Merged(tied, Open("tied_targets")))));
  EXPECT_THAT(WhyNot(llama_.Except("lm_head.*"), Open("dora")), ::testing::HasSubstr("no place"));
}

TEST_F(Merging, TakesAddedTokensAndANewClassifier) {
  const Tensor rows = Gaussian({12, 4}, 1);
  EXPECT_THAT(
      Merged(llama_, plain_.With("base_model.model.lm_head.weight", rows)).at("lm_head.weight"),
      IdenticalTo(rows));
  const Checkpoint task =
      Patched("plain", R"({"task_type":"SEQ_CLS","modules_to_save":["score"]})");
  EXPECT_THAT(Merged(llama_, task.With("base_model.model.score.weight", rows)).at("score.weight"),
              IdenticalTo(rows));
}

// The last case spans several bands of the product.
TEST_F(Merging, DoraGivesEachOutputItsMagnitude) {
  std::mt19937_64 random(7);
  const auto up_to = [&](std::int64_t most) {
    return 1 + static_cast<std::int64_t>(random() % most);
  };
  for (int seed = 0; seed < 8; ++seed) {
    const bool by_column = seed % 2 == 1;
    const std::int64_t out = seed < 7 ? up_to(40) : 520;
    const std::int64_t in = seed < 7 ? up_to(40) : 510;
    const Tensor weight = Gaussian(by_column ? Shape{in, out} : Shape{out, in}, seed);
    const Tensor magnitude = Gaussian({out}, seed + 10);
    const Checkpoint adapter =
        Patched("plain",
                by_column ? R"({"use_dora":true,"fan_in_fan_out":true})" : R"({"use_dora":true})")
            .Select("*.0.*.q_proj.*")
            .With(wrapped_ + ".lora_A.weight", Gaussian({2, in}, seed + 20))
            .With(wrapped_ + ".lora_B.weight", Gaussian({out, 2}, seed + 30))
            .With(wrapped_ + ".lora_magnitude_vector", magnitude);
    const std::vector<double> merged =
        Values(Merged(Checkpoint({{query_ + ".weight", weight}}), adapter).at(query_ + ".weight"));
    std::vector<double> squares(out);
    for (std::int64_t i = 0; i < in * out; ++i) {
      squares[by_column ? i % out : i / in] += merged[i] * merged[i];
    }
    EXPECT_THAT(Tensor({out}, squares),
                TensorNear(magnitude.Map([](double x) { return x * x; }), {.relerr = 1e-6}));
  }
}

TEST_F(Merging, RefusesATensorThatDoesNotFit) {
  const std::string a = wrapped_ + ".lora_A.weight";
  const Checkpoint deeper = plain_.Renamed(
      [](std::string name) { return name.insert(name.find("layers"), "language_model."); });
  const Tensor row = Gaussian({4}, 1);
  const std::pair<Checkpoint, std::string> cases[] = {
      {deeper, "no place in the base, which lacks \"model.language_model.layers.0.self_attn.q_"},
      {plain_.With("base_model.model.score.weight", row), "which lacks \"score.weight\""},
      {plain_.Except(a), "it needs \"" + query_ + ".lora_A.weight\", which is missing"},
      {plain_.Except("*lora_B*"), ".lora_B.weight\", which is missing"},
      {plain_.With(a, Gaussian({2, 5}, 1)), "q_proj.weight is [4,4], so it must be [2,4]"},
      {plain_.With(wrapped_ + ".lora_B.weight", Gaussian({4, 3}, 1)), "so it must be [4,2]"},
      {plain_.With(a, Tensor::From({2, 4}, std::vector<int>(8))), "must hold floats"},
      {plain_.With(query_ + ".lora_A.weight", row), "twice"},
      {plain_.With(wrapped_ + ".lora_E", row), "lora_E F32[4]: PEFT saves no LoRA tensor of such"},
      {plain_.With(wrapped_ + ".lora_magnitude_vector", row), "\"use_dora\" is not set"},
      {plain_.With(wrapped_ + ".lora_B.bias", row), "\"lora_bias\" is not set"},
      {plain_.With("model.norm.weight", Gaussian({5}, 1)), "so it must be [4]"},
      {Open("saved").Except("*lm_head*"), "lacks \"lm_head.weight\", which is among its"},
      {Patched("tokens", R"({"trainable_token_indices": [1, 2, 10]})"), "distinct rows"},
      {Patched("tied_targets", R"({"ensure_weight_tying":true,"target_modules":["embed_tokens"]})"),
       "to the tied weight twice"},
      {llama_, "no adapter_config.json"},
  };
  for (const auto& [adapter, why] : cases) EXPECT_THAT(WhyNot(adapter), ::testing::HasSubstr(why));
  EXPECT_THROW(Merged(llama_, Checkpoint({{a, row}})), UsageError);
}

TEST_F(Merging, RefusesASettingThatItCannotFollow) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"peft_type": "LOHA"})", "the PEFT method \"LOHA\" is unsupported"},
      {R"({"peft_type": null})", "no \"peft_type\""},
      {R"({"r": 4})", "lora_A.weight F32[2,4]: adapter_config.json gives its module the rank 4"},
      {R"({"r": 0})", "is not positive"},
      {R"({"lora_alpha": "5"})", "\"lora_alpha\""},
      {R"({"rank_pattern": {"(": 2}})", "\"rank_pattern\" has a regex that cannot be read"},
      {R"({"target_modules": ["q_proj"]})", "does not target its module"},
      {R"({"use_dora": true})", "lora_magnitude_vector\", which is missing"},
      {R"({"init_lora_weights": "pissa_niter_4"})", "set to \"pissa_niter_4\""},
      {R"({"layer_replication": [[0, 2]]})", "\"layer_replication\""},
      {R"({"target_parameters": ["experts.down_proj"]})", "\"target_parameters\""},
      {R"({"alora_invocation_tokens": [3]})", "aLoRA"},
      {R"({"use_qalora": true})", "QALoRA"},
      {R"({"kasa_config": {"beta": 1}})", "\"kasa_config\""},
      {R"({"use_tomorrows_lora": true})", "this variant of LoRA is unsupported"},
  };
  for (const auto& [patch, why] : cases) {
    EXPECT_THAT(WhyNot(Patched("plain", patch)), ::testing::HasSubstr(why));
  }
}

TEST_F(Merging, AdvisesDequantisingTheBase) {
  for (const char* scheme : {"gptq-4", "compressed-int4", "compressed-fp8", "bnb-nf4"}) {
    const Checkpoint base = Quantised(scheme);
    const Shape shape = ExpectedOf(scheme).at("model.up.weight").shape();
    const Checkpoint adapter = Patched("plain", R"({"target_modules": ["up"]})")
                                   .With("model.up.lora_A.weight", Gaussian({2, shape[1]}, 1))
                                   .With("model.up.lora_B.weight", Gaussian({shape[0], 2}, 2))
                                   .Select("model.up.*");
    EXPECT_THAT(WhyNot(base, adapter), ::testing::EndsWith("merge into Dequantized(base)"));
    EXPECT_EQ(WhyNot(Dequantized(base), adapter), "(it merged)");
  }
}

TEST_F(Merging, TheFirstPatternInTheFileCounts) {
  const auto lora = SettingsWith(R"("rank_pattern": {"v": 1, "^a.v": 2, "[a-z]": 3}, "r": 4)");
  EXPECT_EQ(lora.RankOf("a.v"), 1);
  EXPECT_EQ(lora.RankOf("a.q"), 3);
  EXPECT_EQ(lora.RankOf("a.qv"), 4);
}

TEST_F(Merging, LayersAreChosenByTheirFirstNumber) {
  const std::string keys = R"("target_modules": ["q", "m.h.0.k"], "layers_to_transform": [1])";
  EXPECT_TRUE(SettingsWith(keys).Targets("m.h.1.experts.0.q"));
  EXPECT_FALSE(SettingsWith(keys).Targets("m.h.0.experts.1.q"));
  EXPECT_TRUE(SettingsWith(keys).Targets("m.h.0.k"));
  EXPECT_TRUE(SettingsWith(keys + R"(, "layers_pattern": "experts")").Targets("m.h.0.experts.1.q"));
}

TEST(PythonRegex, AHostilePatternIsAnsweredOrRefused) {
  const std::string name(60, 'a');
  const auto match = [&](const std::string& pattern) {
    return detail::RegexMatches(pattern, name, detail::Anchor::kBoth);
  };
  EXPECT_NE(match("(a*)*b"), true);
  EXPECT_EQ(match(R"(\A(?!.*b)[a{]{1,60}\Z)"), true);
  for (const std::string& pattern :
       {std::string(4000, '('), std::string("((a?){200}){200}"), std::string("a{99999999999}"),
        std::string("(?=.*(?=.*(?=.*b)))"), std::string("(?P<n>a)")}) {
    EXPECT_EQ(match(pattern), std::nullopt) << pattern;
  }
}

}  // namespace
}  // namespace ckptest::test
