#include "ckptest/error.h"
#include "ckptest/layout.h"
#include "ckptest/matchers/fidelity.h"
#include "settings_files.h"

namespace ckptest::test {
namespace {

using detail::Cat;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// The tensors of LlamaConfig, or of LlamaKeys.
Shapes LlamaShapes(bool is_gguf = false, int layers = 2) {
  struct Row {
    const char* name;
    const char* in_gguf;
    Shape shape;
  };
  const Row ends[] = {{"model.embed_tokens", "token_embd", {4, 16}},
                      {"model.norm", "output_norm", {16}},
                      {"lm_head", "output", {4, 16}}};
  const Row parts[] = {
      {"self_attn.q_proj", "attn_q", {16, 16}},      {"self_attn.k_proj", "attn_k", {8, 16}},
      {"self_attn.v_proj", "attn_v", {8, 16}},       {"self_attn.o_proj", "attn_output", {16, 16}},
      {"mlp.gate_proj", "ffn_gate", {24, 16}},       {"mlp.up_proj", "ffn_up", {24, 16}},
      {"mlp.down_proj", "ffn_down", {16, 24}},       {"input_layernorm", "attn_norm", {16}},
      {"post_attention_layernorm", "ffn_norm", {16}}};
  Shapes shapes;
  for (const Row& row : ends) shapes[Cat(is_gguf ? row.in_gguf : row.name, ".weight")] = row.shape;
  for (int layer = 0; layer < layers; ++layer) {
    for (const Row& row : parts) {
      shapes[is_gguf ? Cat("blk.", layer, '.', row.in_gguf, ".weight")
                     : Cat("model.layers.", layer, '.', row.name, ".weight")] = row.shape;
    }
  }
  return shapes;
}

Shapes LessThose(Shapes shapes, std::string_view part) {
  std::erase_if(shapes, [&](const auto& item) { return item.first.find(part) != part.npos; });
  return shapes;
}

class AgreementTest : public ::testing::Test, protected ModelFiles {
 protected:
  static std::string Fault(const Checkpoint& model) {
    return Rejection(model, AgreesWithItsConfig());
  }
  static std::string Pass(const Checkpoint& model) {
    return Rejection(model, Not(AgreesWithItsConfig()));
  }

  Checkpoint Llama(std::string_view changes, const Shapes& shapes = LlamaShapes(),
                   const Texts& texts = {}) {
    return Folder(LlamaConfig(changes), texts, shapes);
  }

  Checkpoint Lora(std::string_view changes, const Shapes& shapes) {
    const nlohmann::json config =
        Patched(R"({"peft_type": "LORA", "r": 2, "target_modules": ["v_proj"]})", changes);
    return Folder(nullptr, {{"adapter_config.json", config.dump()}}, shapes,
                  "adapter_model.safetensors");
  }
};

TEST_F(AgreementTest, APassSaysWhatItChecked) {
  EXPECT_EQ(Pass(Llama("{}", LlamaShapes(), {{"vocab.txt", "a\nb\nc\n"}})),
            "which fits config.json; checked: 2 layers (model.layers.*), 18 shapes in them, the "
            "size of the vocabulary, the tie of the head, the rows of 3 tokens");
  EXPECT_THAT(Pass(Gguf(LlamaKeys(), LlamaShapes(true))), HasSubstr("fits its own keys"));
  EXPECT_EQ(::testing::DescribeMatcher<const Checkpoint&>(AgreesWithItsConfig(), true),
            "does not agree with its configuration");
}

TEST_F(AgreementTest, NamesTheSettingThatDoesNotFit) {
  EXPECT_EQ(Fault(Llama(R"({"intermediate_size": 32, "num_hidden_layers": 2000000000})")),
            R"(which does not fit config.json
    num_hidden_layers = 2000000000, but layers 2 to 1999999999 are missing (model.layers.*)
    model.layers.0.mlp.down_proj.weight is [16,24], which does not fit intermediate_size = 32 (and 5 more tensors))");
  constexpr const char* kCases[][2] = {
      {R"({"num_hidden_layers": 1})", "layer 1 is there too"},
      {R"({"num_hidden_layers": 0})", "num_hidden_layers = 0, which no model can have"},
      {R"({"num_hidden_layers": 1e12})", "which no model can have"},
      {R"({"hidden_size": "32"})", R"(hidden_size = "32", which no model)"},
      {R"({"vocab_size": 3.0})", "does not fit vocab_size = 3"},
      {R"({"attention_bias": true})", "q_proj.bias"},
      {R"({"model_type": "mixtral", "num_local_experts": 2})", "have no router"},
      {R"({"hidden_size": 32})", "does not fit hidden_size = 32"},
      {R"({"num_key_value_heads": 2})", "k_proj.weight is [8,16], which does not fit the 16 of"},
      {R"({"num_attention_heads": 3})", "hidden_size = 16 is not a multiple of num_attention_h"},
      {R"({"head_dim": 4})", "head_dim = 4"},
      {R"({"vocab_size": 3})", "is [4,16], which does not fit vocab_size = 3"},
      {R"({"eos_token_id": [2, 4]})", "no row for the id 4 (eos_token_id in config.json)"},
      {R"({"quantization_config": {"quant_method": "awq"}})", "no weight is quantised"},
  };
  for (const auto& [changes, text] : kCases) EXPECT_THAT(Fault(Llama(changes)), HasSubstr(text));
}

TEST_F(AgreementTest, HoldsAGgufAgainstItsKeys) {
  constexpr const char* kCases[][2] = {
      {R"({".block_count": 3})", "llama.block_count = 3, but layer 2 is missing"},
      {R"({".block_count": 0})", "llama.block_count = 0, which no model can have"},
      {R"({".attention.head_count_kv": 2})", "llama.attention.head_count_kv = 2"},
      {R"({".rope.dimension_count": 16})", "llama.rope.dimension_count = 16 is more than"},
      {R"({"tokenizer.ggml.tokens": ["a", "b", "c"]})", "tokenizer.ggml.tokens has 3 tokens"},
      {R"({"tokenizer.ggml.scores": [0.5]})", "scores has 1 value for 4 tokens"},
      {R"({"tokenizer.ggml.bos_token_id": 9})", "no row for the id 9"},
  };
  for (const auto& [changes, text] : kCases) {
    EXPECT_THAT(Fault(Gguf(LlamaKeys(changes), LlamaShapes(true))), HasSubstr(text));
  }
  for (const int layers : {2, 3}) {
    EXPECT_THAT(Gguf(LlamaKeys(R"({".block_count": 3, ".nextn_predict_layers": 1})"),
                     LlamaShapes(true, layers)),
                AgreesWithItsConfig());
  }
}

TEST_F(AgreementTest, AnyOneTensorIsMissedAndAnyOneShape) {
  for (const bool is_gguf : {false, true}) {
    for (const auto& [name, shape] : LlamaShapes(is_gguf)) {
      const auto open = [&](const Shapes& shapes) {
        return is_gguf ? Gguf(LlamaKeys(), shapes) : Llama("{}", shapes);
      };
      Shapes shapes = LlamaShapes(is_gguf);
      ++shapes[name].back();
      EXPECT_THAT(Fault(open(shapes)), HasSubstr(name));
      shapes.erase(name);
      if (name == "output.weight") continue;  // Without it, a GGUF is tied.
      EXPECT_THAT(open(shapes), Not(AgreesWithItsConfig())) << name;
    }
  }
  EXPECT_THAT(Fault(Llama("{}", LessThose(LlamaShapes(), "v_proj"))),
              HasSubstr("model.layers.0, model.layers.1 have no value projection"));
  for (const char* part : {"self_attn", "mlp", "input_layernorm", "post_attention"}) {
    EXPECT_THAT(Llama("{}", LessThose(LlamaShapes(), part)), Not(AgreesWithItsConfig())) << part;
  }
}

TEST_F(AgreementTest, CountsExpertsAmongDenseLayers) {
  Shapes shapes = LessThose(LlamaShapes(), "1.mlp");
  shapes["model.layers.1.mlp.gate.weight"] = {3, 16};
  for (int expert = 0; expert < 3; ++expert) {
    const std::string stem = Cat("model.layers.1.mlp.experts.", expert);
    shapes[stem + ".gate_proj.weight"] = shapes[stem + ".up_proj.weight"] = {8, 16};
    shapes[stem + ".down_proj.weight"] = {16, 8};
  }
  constexpr std::string_view kMoe = R"({"num_experts": 3, "moe_intermediate_size": 8})";
  EXPECT_THAT(Pass(Llama(kMoe, shapes)), HasSubstr("with 3 experts"));
  EXPECT_THAT(Fault(Llama(kMoe, LessThose(shapes, "experts.1"))),
              HasSubstr("num_experts = 3, but expert 1 is missing in model.layers.1"));
  EXPECT_THAT(Fault(Llama(kMoe, LessThose(shapes, "experts.2.up"))),
              HasSubstr("model.layers.1.mlp.experts.2.up_proj.weight"));
  EXPECT_THAT(Fault(Llama(kMoe, LessThose(shapes, "gate.weight"))), HasSubstr("has no router"));
  EXPECT_THAT(Fault(Llama(R"({"num_experts": 3, "num_experts_per_tok": 4})", shapes)),
              HasSubstr("num_experts_per_tok = 4 is more than num_experts = 3"));
}

TEST_F(AgreementTest, TheTieIsTrueToTheTensors) {
  constexpr std::string_view kTied = R"({"tie_word_embeddings": true})";
  EXPECT_THAT(Llama(kTied, LessThose(LlamaShapes(), "lm_head")), AgreesWithItsConfig());
  EXPECT_THAT(Llama(kTied, LessThose(LlamaShapes(), "embed")), AgreesWithItsConfig());
  EXPECT_THAT(Fault(Llama("{}", LessThose(LlamaShapes(), "lm_head"))),
              HasSubstr("tie_word_embeddings = false, but there is no lm_head.weight"));
  EXPECT_THAT(Fault(Llama(R"({"tie_word_embeddings": null})", LessThose(LlamaShapes(), "lm_head"))),
              HasSubstr("false (by default), but there is no lm_head.weight"));
  EXPECT_THAT(Llama(kTied), AgreesWithItsConfig());  // The head is a copy.

  std::string bytes = ReadFile(last());
  bytes.replace(bytes.find("}}") + 2, 4, LittleEndian(1.0F));  // The head is stored first.
  const TempDir dir;
  dir.Write("config.json", LlamaConfig(kTied).dump());
  EXPECT_THAT(Fault(Checkpoint::Open(dir.Write("model.safetensors", bytes))),
              HasSubstr("lm_head.weight is not a copy of model.embed_tokens.weight"));
}

TEST_F(AgreementTest, EveryTokenHasARow) {
  EXPECT_THAT(Fault(Llama("{}", LlamaShapes(), {{"added_tokens.json", R"({"<a\n>": 4, "b": 7})"}})),
              HasSubstr(R"(no row for the token "<a\n>" (id 4) or 1 more)"));
  EXPECT_THAT(Fault(Llama("{}", LlamaShapes(),
                          {{"tokenizer.json", R"({"model": {"vocab": {"a": 0, "b": 3}}})"},
                           {"tokenizer_config.json", R"({"eos_token": "<end>"})"}})),
              HasSubstr(R"(no row for the id 4 (the new eos_token "<end>")"));
}

TEST_F(AgreementTest, AnUnknownArchitectureFailsOnlyForWhatIsSure) {
  Shapes shapes = LlamaShapes(false, 3);
  for (int layer = 0; layer < 3; ++layer) shapes[Cat("model.layers.", layer, ".odd.w")] = {2, 2};
  constexpr std::string_view kOdd =
      R"({"model_type": "odd", "num_hidden_layers": 3, "intermediate_size": 5})";
  EXPECT_THAT(Pass(Llama(kOdd, shapes)),
              AllOf(HasSubstr("not judged"), HasSubstr("intermediate_size = 5")));
  EXPECT_THAT(Fault(Llama(kOdd, LessThose(shapes, ".1."))), HasSubstr("layer 1 is missing"));
  EXPECT_THAT(Fault(Llama(kOdd, LlamaShapes(false, 3))), HasSubstr("intermediate_size = 5"));
}

TEST_F(AgreementTest, EachTowerHasItsOwnSettings) {
  Shapes shapes = LlamaShapes();
  shapes["vision_tower.layers.0.layer_norm1.weight"] = {6};
  EXPECT_THAT(Pass(Llama("{}", shapes)), HasSubstr("not checked: vision_tower.layers.*"));
  EXPECT_THAT(Fault(Llama(R"({"vision_config": {"model_type": "siglip",
                                        "num_hidden_layers": 1, "hidden_size": 7}})",
                          shapes)),
              HasSubstr("vision_config.hidden_size = 7"));
}

TEST_F(AgreementTest, QuantisationSettingsFitTheShapes) {
  const auto with = [](std::string_view changes) {
    const TempDir dir;
    const Path model = CopyOfData("schemes/awq", dir / "model");
    const std::string patch = Cat(R"({"quantization_config": )", changes, "}");
    dir.Write("model/config.json", Patched(ReadFile(model / "config.json"), patch).dump());
    ::testing::StringMatchResultListener why;
    const bool holds = ExplainMatchResult(AgreesWithItsConfig(), Checkpoint::Open(model), &why);
    return Cat(holds ? "holds " : "fails ", why.str());
  };
  EXPECT_THAT(with("{}"), AllOf(HasSubstr("holds"), HasSubstr("the awq settings of")));
  EXPECT_THAT(with(R"({"group_size": 8})"), AllOf(HasSubstr("fails"), HasSubstr("group_size = 8")));
  EXPECT_THAT(with(R"({"bits": 8})"), AllOf(HasSubstr("fails"), HasSubstr("gives 8")));
  // A scheme that is not supported is no fault of the model.
  EXPECT_THAT([&] { with(R"({"version": "gemv"})"); }, ThrowsWith<UsageError>("gemv"));
}

TEST_F(AgreementTest, AnAdaptersRanksAndTargetsAreItsTensors) {
  Shapes shapes;
  for (int layer = 0; layer < 4; ++layer) {
    const std::string stem = Cat("base_model.model.model.layers.", layer, ".v_proj.lora_");
    shapes[stem + "A.weight"] = {2, 16};
    shapes[stem + "B.weight"] = {8, 2};
  }
  EXPECT_THAT(Pass(Lora(R"({"target_modules": ["v_proj", "wqkv"]})", shapes)),
              AllOf(HasSubstr("4 modules"), HasSubstr("whether the base has wqkv")));
  constexpr const char* kCases[][2] = {
      {R"({"r": 4})", "r = 4, but the tensors' rank is 2: model.layers.{0..3}.v_proj"},
      {R"({"rank_pattern": {"1.v_proj": 3}})", "rank_pattern gives 3"},
      {R"({"target_modules": ".*k_proj"})", "leave out"},
      {R"({"target_modules": ["q_proj", "v_proj"]})", R"(has "q_proj", but no such module)"},
      {R"({"use_dora": true})", "no magnitude vector"},
  };
  for (const auto& [changes, text] : kCases) {
    EXPECT_THAT(Fault(Lora(changes, shapes)), HasSubstr(text));
  }
  EXPECT_THAT(Fault(Lora("{}", LessThose(shapes, "3.v_proj.lora_B"))),
              HasSubstr("missing: model.layers.3.v_proj.lora_B.weight"));
  EXPECT_THAT(Fault(Lora("{}", LessThose(shapes, ".2."))), HasSubstr("model.layers.2.v_proj"));
  EXPECT_THAT(Lora(R"({"layers_to_transform": [0, 1, 3]})", LessThose(shapes, ".2.")),
              AgreesWithItsConfig());
  for (int layer = 0; layer < 3; ++layer) {
    const std::string stem = Cat("base_model.model.model.layers.", layer, ".q_proj.lora_");
    shapes[stem + "A.weight"] = {2, 16};
    shapes[stem + "B.weight"] = {16, 2};
  }
  EXPECT_THAT(Fault(Lora(R"({"target_modules": ["q_proj", "v_proj"]})", shapes)),
              HasSubstr("the other layers do: model.layers.3.q_proj"));
}

TEST_F(AgreementTest, JudgesTheFilesBehindAView) {
  EXPECT_THAT(Llama("{}").Select("*.0.*").Cast(DType::kF16), AgreesWithItsConfig());
  EXPECT_THAT(InHuggingFaceLayout(Gguf(LlamaKeys(), LlamaShapes(true))), AgreesWithItsConfig());
  EXPECT_THAT(Llama(R"({"vocab_size": 5})").Select("*.0.*"), Not(AgreesWithItsConfig()));
}

TEST_F(AgreementTest, ThrowsIfThereIsNothingToAgreeWith) {
  const Shapes state = {{"state.0.exp_avg", {2}}};
  const std::pair<Checkpoint, const char*> cases[] = {
      {Checkpoint({{"w", Tensor({1}, {1})}}), "not opened from a file"},
      {Folder(nullptr), "no config.json"},
      {Folder(LlamaConfig(), {}, state, "optimizer.safetensors"), "optimizer"},
      {Folder(LlamaConfig(), {}, {{"w", {2}}}, "extra.safetensors"), "not the model"},
      {Folder(LlamaConfig(), {}, state, "model-00001-of-00002.safetensors"), "one shard"},
      {Folder({{"depths", 3}}, {}, {{"w", {2}}}), "no setting in config.json"},
      {Gguf(LlamaKeys(R"({".block_count": null})")), "block_count"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { AgreesWithItsConfig().Matches(each.first); },
                ThrowsWith<UsageError>(each.second));
  }
  const Checkpoint broken = Folder(nullptr, {{"config.json", "{"}});
  EXPECT_THAT([&] { AgreesWithItsConfig().Matches(broken); },
              ThrowsWith<ArtifactError>("config.json"));
}

}  // namespace
}  // namespace ckptest::test
