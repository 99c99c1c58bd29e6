#include "models/config/description.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "models/config/model_settings.h"
#include "models/config/rope_tables.h"
#include "text/json.h"
#include "text/text.h"
#include "text/word_list.h"

namespace ckptest::detail {
namespace {

// clang-format off
constexpr SettingRow kSettingRows[] = {
    {"layers", "num_hidden_layers", "block_count"},
    {"decoder_layers", "num_decoder_layers decoder_layers", "decoder_block_count", false},
    {"heads", "num_attention_heads", "attention.head_count"},
    {"kv_heads", "num_key_value_heads", "attention.head_count_kv"},
    {"width", "hidden_size", "embedding_length"},
    {"head_size", "head_dim", "attention.key_length_mla attention.key_length_swa attention.key_length"},
    {"value_size", "v_head_dim", "attention.value_length_mla attention.value_length_swa attention.value_length"},
    {"global_head_size", "global_head_dim", ""},
    {"query_rank", "q_lora_rank", "attention.q_lora_rank"},
    {"kv_rank", "kv_lora_rank", "attention.kv_lora_rank"},
    {"ffn_width", "intermediate_size_mlp ffn_hidden_size intermediate_size", "feed_forward_length"},
    {"experts", "num_experts", "expert_count"},
    {"experts_used", "num_experts_per_tok", "expert_used_count"},
    {"expert_width", "moe_intermediate_size", "expert_feed_forward_length"},
    {"shared_experts", "n_shared_experts", "expert_shared_count", false},
    {"dense_layers", "first_k_dense_replace", "leading_dense_block_count", false},
    {"expert_scale", "routed_scaling_factor", "expert_weights_scale", false},
    {"state_size", "state_size linear_key_head_dim", "ssm.state_size", false},
    {"state_groups", "n_groups linear_num_key_heads", "ssm.group_count", false},
    {"rope_base", "rope_theta", "rope.freq_base"},
    {"rope_local_base", "rope_local_base_freq", "rope.freq_base_swa"},
    {"rope_dimensions", "qk_rope_head_dim", "rope.dimension_count_swa rope.dimension_count"},
    {"rope_scaling", "", "rope.scaling.type"},
    {"rope_factor", "", "rope.scaling.factor"},
    {"rope_original_context", "original_max_position_embeddings", "rope.scaling.original_context_length"},
    {"rope_beta_fast", "", "rope.scaling.yarn_beta_fast", false},
    {"rope_beta_slow", "", "rope.scaling.yarn_beta_slow", false},
    {"rope_attention_factor", "", "rope.scaling.yarn_attn_factor", false},
    {"rope_freqs", "", ""},
    {"rope_factors_long", "", ""},
    {"rope_factors_short", "", ""},
    {"epsilon", "norm_eps", "attention.layer_norm_rms_epsilon attention.layer_norm_epsilon"},
    {"attention_softcap", "attn_logit_softcapping", "attn_logit_softcapping"},
    {"logit_softcap", "final_logit_softcapping", "final_logit_softcapping"},
    {"attention_scale", "attention_multiplier", "attention.scale"},
    {"embedding_scale", "embedding_multiplier", "embedding_scale"},
    {"residual_scale", "residual_multiplier", "residual_scale"},
    {"logit_scale", "logit_scale logits_scaling", "logit_scale"},
    {"context_length", "max_position_embeddings", "context_length"},
    {"sliding_window", "sliding_window", "attention.sliding_window"},
};
// clang-format on

// What transformers takes for absent keys. A size of 0 follows from the heads.
struct FamilyDefaults {
  std::string_view model_type;
  double rope_base;
  double epsilon;
  int kv_heads = 0;
  int head_size = 0;
};

constexpr FamilyDefaults kFamilyDefaults[] = {
    {"llama", 1e4, 1e-6},
    {"mistral", 1e4, 1e-6, 8},
    {"mixtral", 1e6, 1e-5, 8},
    {"qwen2", 1e4, 1e-6, 32},
    {"qwen3", 1e4, 1e-6, 32, 128},
    {"gemma", 1e4, 1e-6, 16, 256},
    {"gemma2", 1e4, 1e-6, 4, 256},
    {"gemma3_text", 1e6, 1e-6, 4, 256},
    {"phi3", 1e4, 1e-5},
    {"gpt2", 0, 1e-5},
    {"bert", 0, 1e-12},
};

constexpr std::string_view kKnownFamilies =
    "bart bert cohere cohere2 command-r deepseek2 deepseek_v2 deepseek_v3 distilbert falcon gemma "
    "gemma2 gemma3 gemma3_text gemma4 gemma4_text glm4 glm4_moe glm4moe gpt-oss gpt2 gpt_neox "
    "gpt_oss gptneox granite granitemoe llama llama4 llama4_text mamba mamba2 ministral3 mistral "
    "mistral3 mixtral mpnet olmo2 phi3 qwen2 qwen2_moe qwen2moe qwen3 qwen35 qwen35moe "
    "qwen3_5_moe_text qwen3_5_text qwen3_moe qwen3_next qwen3moe qwen3next roberta smollm3 "
    "starcoder2 t5 whisper xlm-roberta";

// A list that has one size for all the layers that have any is that size.
nlohmann::json SizeOfAllLayers(const nlohmann::json& value) {
  if (!value.is_array()) return value;
  const auto first = std::ranges::find_if(value, [](const auto& item) { return item != 0; });
  const auto fits = [&](const nlohmann::json& item) { return item == 0 || item == *first; };
  return first != value.end() && std::ranges::all_of(value, fits) ? *first : value;
}

class ConfigDescriber {
 public:
  explicit ConfigDescriber(const Settings& config)
      : config_(config), model_(ModelSettingsIn(config)) {
    described_.architecture = model_.Text("model_type").value_or("");
    described_.config = model_;
    const auto row =
        std::ranges::find(kFamilyDefaults, described_.architecture, &FamilyDefaults::model_type);
    if (row != std::end(kFamilyDefaults)) defaults_ = row;
  }

  ModelDescription Describe() && {
    for (const SettingRow& row : kSettingRows) {
      for (const std::string_view key : WordsOf(row.config_keys)) Take(row.name, key);
    }
    if (defaults_ != nullptr) TakeDefaults();
    DescribeHeads();
    DescribeWidths();
    DescribeWindow();
    if (described_.Find("rope_base") != nullptr || model_.Find("rope_scaling") != nullptr) {
      DescribeRope();
    }
    return std::move(described_);
  }

 private:
  void Take(std::string_view name, std::string_view key) {
    if (const nlohmann::json* value = model_.Find(key)) {
      described_.Assume(name, SizeOfAllLayers(*value), SpellingIn(config_, key), Basis::kWritten);
    }
  }

  void TakeDefaults() {
    const auto take = [&](std::string_view name, auto value, const char* key) {
      if (value > 0) described_.Assume(name, value, key, Basis::kImplied);
    };
    take("rope_base", defaults_->rope_base, "rope_theta");
    take("epsilon", defaults_->epsilon, "the norm's epsilon");
    take("kv_heads", defaults_->kv_heads, "num_key_value_heads");
    take("head_size", defaults_->head_size, "head_dim");
  }

  Basis Usual() const { return defaults_ != nullptr ? Basis::kImplied : Basis::kGuessed; }

  void DescribeHeads() {
    const std::int64_t heads = described_.Size("heads");
    if (described_.architecture == "falcon" && model_.Flag("new_decoder_architecture") != true &&
        model_.Flag("multi_query") == true) {
      described_.settings["kv_heads"] = {1, "multi_query"};
    }
    // With latent attention, head_dim is the rotated part alone.
    if (const auto plain = model_.Integer("qk_nope_head_dim")) {
      described_.settings["head_size"] = {*plain + model_.Integer("qk_rope_head_dim").value_or(0),
                                          "qk_nope_head_dim + qk_rope_head_dim"};
    }
    for (const Settings& layer : model_.ObjectsIn("per_layer_config")) {
      if (const auto size = layer.Integer("head_dim")) {
        described_.Assume("global_head_size", *size, "per_layer_config", Basis::kWritten);
      }
    }
    if (heads == 0) return;
    described_.Assume("kv_heads", heads, "num_key_value_heads", Usual());
    if (const std::int64_t width = described_.Size("width")) {
      described_.Assume("head_size", width / heads, "head_dim", Usual());
    }
    if (const Stated* size = described_.Find("head_size")) {
      described_.Assume("value_size", size->value, size->key, size->basis);
    }
  }

  void DescribeWidths() {
    const std::string& family = described_.architecture;
    if (IsAnyOf(family, "gpt2 falcon") && described_.Size("width") > 0) {
      described_.Assume("ffn_width", 4 * described_.Size("width"),
                        family == "gpt2" ? "n_inner" : "ffn_hidden_size", Basis::kImplied);
    }
    if (IsAnyOf(family, "mixtral gpt_oss granitemoe llama4_text")) {
      Take("expert_width", "intermediate_size");
    }
  }

  // No window is one of 0, as in a GGUF.
  void DescribeWindow() {
    if (model_.Flag("use_sliding_window") == false) {
      described_.settings["sliding_window"] = {0, "use_sliding_window"};
    } else if (model_.json().value("sliding_window_pattern", nlohmann::json()) == 1) {
      described_.settings["sliding_window"] = {0, "sliding_window_pattern"};
    } else if (model_.json().contains("sliding_window")) {
      described_.Assume("sliding_window", 0, "sliding_window", Basis::kWritten);
    }
  }

  void DescribeRope() {
    const std::optional<double> part = model_.Number("partial_rotary_factor");
    const Stated* size = described_.Find("head_size");
    if (size != nullptr && size->value.is_number_integer() && part.value_or(1) > 0) {
      const auto rotated = std::floor(size->value.get<double>() * std::min(part.value_or(1), 1.0));
      described_.Assume("rope_dimensions", rotated, "partial_rotary_factor",
                        std::max(size->basis, part ? Basis::kWritten : Usual()));
    }
    const std::optional<Settings> scaling = model_.Object("rope_scaling");
    if (!scaling) {
      // A few families scale by default, but not if the config has RoPE settings of its own.
      const bool is_sure = model_.json().contains("rope_scaling") ||
                           model_.json().contains("rope_parameters") ||
                           config_.json().contains("rope_scaling");
      return described_.Assume("rope_scaling", "none", "rope_scaling",
                               is_sure ? Basis::kImplied : Usual());
    }
    const std::string object = SpellingIn(config_, "rope_scaling");
    for (const auto& [name, key] : {std::pair("rope_scaling", "rope_type"),
                                    {"rope_factor", "factor"},
                                    {"rope_original_context", "original_max_position_embeddings"},
                                    {"rope_attention_factor", "attention_factor"},
                                    {"rope_beta_fast", "beta_fast"},
                                    {"rope_beta_slow", "beta_slow"}}) {
      if (const nlohmann::json* value = scaling->Find(key)) {
        described_.settings[name] = {*value, Cat(object, '.', key)};
      }
    }
    for (auto& [name, table] : ComputeRopeTables(described_, *scaling)) {
      described_.settings[name] = {std::move(table), Cat("computed from ", object)};
    }
  }

  Settings config_;
  Settings model_;
  const FamilyDefaults* defaults_ = nullptr;
  ModelDescription described_;
};

// What llama.cpp takes for absent keys.
void AssumeGgufDefaults(ModelDescription& gguf) {
  const auto imply = [&](std::string_view name, nlohmann::json value, std::string_view key) {
    gguf.Assume(name, std::move(value), Cat(gguf.architecture, '.', key), Basis::kImplied);
  };
  if (const std::int64_t heads = gguf.Size("heads")) {
    imply("kv_heads", heads, "attention.head_count_kv");
    if (const std::int64_t width = gguf.Size("width")) {
      imply("head_size", width / heads, "attention.key_length");
      imply("value_size", width / heads, "attention.value_length");
    }
  }
  if (gguf.Size("experts") > 0 && gguf.Size("ffn_width") > 0) {
    imply("expert_width", gguf.Size("ffn_width"), "expert_feed_forward_length");
  }
  if (gguf.architecture == "gemma3") imply("rope_local_base", 10000, "rope.freq_base_swa");
  if (gguf.Find("rope_base") == nullptr && gguf.Find("rope_dimensions") == nullptr) return;
  if (const std::int64_t size = gguf.Size("head_size")) {
    imply("rope_dimensions", size, "rope.dimension_count");
  }
  imply("rope_scaling", gguf.Find("rope_factor") ? "linear" : "none", "rope.scaling.type");
}

}  // namespace

std::string Stated::Text() const {
  return Cat(value.is_number_float() ? Figure(value.get<double>(), 7) : BriefJson(value), " (",
             NameText(key), basis == Basis::kWritten ? ")" : " is absent)");
}

std::span<const SettingRow> SettingRows() { return kSettingRows; }

const Stated* ModelDescription::Find(std::string_view name) const {
  const auto found = settings.find(name);
  return found == settings.end() ? nullptr : &found->second;
}

std::int64_t ModelDescription::Size(std::string_view name) const {
  const Stated* stated = Find(name);
  if (stated == nullptr || stated->basis == Basis::kGuessed || !stated->value.is_number()) return 0;
  const auto size = stated->value.get<double>();
  return size >= 1 && size < 0x1p31 && size == std::floor(size) ? std::lround(size) : 0;
}

void ModelDescription::Assume(std::string_view name, nlohmann::json value, std::string key,
                              Basis basis) {
  settings.try_emplace(std::string(name), Stated{std::move(value), std::move(key), basis});
}

bool IsKnownFamily(const ModelDescription& model) {
  return IsAnyOf(model.architecture, kKnownFamilies);
}

ModelDescription DescribeConfig(const Settings& config) {
  return ConfigDescriber(config).Describe();
}

ModelDescription DescribeGguf(const Settings& keys, const Checkpoint& tensors) {
  ModelDescription gguf;
  gguf.architecture = keys.Text("general.architecture").value_or("");
  const std::string prefix = gguf.architecture + '.';
  for (const auto& item : keys.json().items()) {
    const std::string& key = item.key();
    if (key.starts_with(prefix)) {
      gguf.other_keys[key.substr(prefix.size())] = {item.value(), key};
    } else if (key.starts_with("tokenizer.ggml.add_") ||
               IsAnyOf(key, "general.architecture tokenizer.ggml.model tokenizer.ggml.pre")) {
      gguf.other_keys[key] = {item.value(), key};
    }
  }
  const auto take = [&](std::string_view name, std::string_view key) {
    const auto found = gguf.other_keys.find(key);
    if (found == gguf.other_keys.end() || gguf.Find(name) != nullptr) return;
    gguf.Assume(name, SizeOfAllLayers(found->second.value), found->second.key, Basis::kWritten);
    gguf.other_keys.erase(found);
  };
  if (gguf.other_keys.contains("attention.key_length_swa")) {
    take("global_head_size", "attention.key_length");
  }
  for (const SettingRow& row : kSettingRows) {
    for (const std::string_view key : WordsOf(row.gguf_keys)) take(row.name, key);
  }
  // Layers that predict further tokens are counted as blocks, though they may be absent.
  const std::int64_t extra = keys.Integer(prefix + "nextn_predict_layers").value_or(0);
  if (extra > 0 && gguf.Size("layers") > 0) {
    gguf.settings["layers"] = {gguf.Size("layers") - extra,
                               prefix + "block_count - nextn_predict_layers"};
  }
  AssumeGgufDefaults(gguf);
  for (auto& [name, table] : ReadRopeTables(tensors)) {
    gguf.settings[name] = {std::move(table), name + ".weight"};
  }
  return gguf;
}

ModelDescription AsConverted(ModelDescription described, const ModelDescription& gguf) {
  const Settings& config = described.config.value();
  const auto is = [&](std::string_view names) { return IsAnyOf(gguf.architecture, names); };
  const auto drop = [&](std::string_view names) {
    std::erase_if(described.settings, [&](auto& item) { return IsAnyOf(item.first, names); });
  };
  const auto restate = [&](const char* name, nlohmann::json value, std::string_view reason) {
    const auto stated = described.settings.find(name);
    if (stated == described.settings.end()) return;
    stated->second = {std::move(value), Cat(stated->second.key, ", ", reason)};
  };

  const Stated* scaling = described.Find("rope_scaling");
  const nlohmann::json kind = scaling != nullptr ? scaling->value : nlohmann::json();
  const bool has_long_factors = described.Find("rope_factors_long") != nullptr;
  if (kind != "yarn" && !has_long_factors) drop("rope_original_context");
  if (has_long_factors || kind == "dynamic") {
    drop("rope_scaling rope_factor");
  } else if (kind == "llama3" || kind == "proportional" || kind == "mrope") {
    restate("rope_scaling", "none", "which sets no key");
    drop("rope_factor");
  }
  if (is("gemma gemma2 falcon gptneox")) drop("rope_base rope_scaling rope_factor");
  if (is("gemma gemma2 falcon")) drop("rope_dimensions");
  if (is("falcon")) drop("context_length");
  if (is("lfm2")) drop("ffn_width");
  if (is("mamba mamba2")) drop("heads kv_heads head_size value_size ffn_width context_length");
  if (!is("gemma2 gemma3 gemma4 phi3 cohere2 gpt-oss olmo2") && !gguf.Find("sliding_window")) {
    drop("sliding_window");
  }
  if (gguf.other_keys.contains("attention.key_length") && gguf.Find("kv_rank") != nullptr) {
    restate("kv_heads", 1, "as latent attention has it");
  }
  if (const auto length = config.Integer("model_max_length"); length && is("command-r")) {
    described.settings["context_length"] = {*length, "model_max_length"};
  }
  // RoBERTa's positions begin after the padding token.
  const std::optional<std::int64_t> pad =
      IsAnyOf(described.architecture, "roberta xlm-roberta camembert")
          ? config.Integer("pad_token_id")
          : std::nullopt;
  if (pad) restate("context_length", described.Size("context_length") - *pad - 1, "less padding");
  return described;
}

}  // namespace ckptest::detail
