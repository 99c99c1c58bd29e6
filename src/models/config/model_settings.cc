#include "models/config/model_settings.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>

#include "text/json.h"

namespace ckptest::detail {
namespace {

struct Spelling {
  const char* key;
  const char* pointer;  // To where else it may be. The first that is there counts.
};

constexpr Spelling kSpellings[] = {
    {"num_hidden_layers", "/n_layer"},
    {"num_hidden_layers", "/n_layers"},
    {"num_hidden_layers", "/num_layers"},
    {"hidden_size", "/n_embd"},
    {"hidden_size", "/d_model"},
    {"hidden_size", "/dim"},
    {"intermediate_size", "/n_inner"},
    {"intermediate_size", "/ffn_dim"},
    {"intermediate_size", "/ffn_hidden_size"},
    {"intermediate_size", "/d_ff"},
    {"intermediate_size", "/hidden_dim"},
    {"head_dim", "/d_kv"},
    {"num_attention_heads", "/n_head"},
    {"num_attention_heads", "/n_heads"},
    {"num_attention_heads", "/num_heads"},
    {"num_key_value_heads", "/num_kv_heads"},
    {"num_key_value_heads", "/n_head_kv"},
    {"num_experts", "/num_local_experts"},
    {"num_experts", "/n_routed_experts"},
    {"num_experts_per_tok", "/experts_per_token"},
    {"num_experts_per_tok", "/top_k_experts"},
    {"max_position_embeddings", "/n_positions"},
    {"norm_eps", "/rms_norm_eps"},
    {"norm_eps", "/layer_norm_eps"},
    {"norm_eps", "/layer_norm_epsilon"},
    {"norm_eps", "/norm_epsilon"},
    {"dtype", "/torch_dtype"},
    {"rope_theta", "/rope_parameters/rope_theta"},
    {"rope_theta", "/rope_parameters/full_attention/rope_theta"},
    {"rope_theta", "/rotary_emb_base"},
    {"rope_local_base_freq", "/rope_parameters/sliding_attention/rope_theta"},
    {"partial_rotary_factor", "/rope_parameters/partial_rotary_factor"},
    {"partial_rotary_factor", "/rotary_pct"},
    {"rope_scaling", "/rope_parameters/full_attention"},
    {"rope_scaling", "/rope_parameters"},
};

nlohmann::json Respelt(const Settings& settings) {
  nlohmann::json object = settings.json();
  for (const auto& [key, pointer] : kSpellings) {
    if (object.contains(key) && !object[key].is_null()) continue;
    const nlohmann::json* value =
        FindInJson(settings.json(), nlohmann::json::json_pointer(pointer));
    if (value != nullptr) object[key] = *value;
  }
  return object;
}

// transformers 5 keeps the base beside the scaling, and calls no scaling "default".
void TidyRopeScaling(nlohmann::json& model) {
  const auto scaling = model.find("rope_scaling");
  if (scaling == model.end() || !scaling->is_object()) return;
  if (scaling->contains("type")) scaling->emplace("rope_type", scaling->at("type"));
  for (const char* key : {"type", "rope_theta", "partial_rotary_factor"}) scaling->erase(key);
  if (scaling->empty() ||
      (scaling->contains("rope_type") && scaling->at("rope_type") == "default")) {
    model.erase(scaling);
  }
}

}  // namespace

Settings ModelSettingsIn(const Settings& config) {
  nlohmann::json model = Respelt(config);
  if (const std::optional<Settings> text = config.Object("text_config")) {
    const nlohmann::json inner = Respelt(*text);
    for (const auto& item : inner.items()) {
      if (!item.value().is_null()) model[item.key()] = item.value();
    }
  }
  TidyRopeScaling(model);
  return {std::move(model), config.path()};
}

std::string SpellingIn(const Settings& config, std::string_view key) {
  if (const std::optional<Settings> text = config.Object("text_config")) {
    if (const std::string inner = SpellingIn(*text, key); !inner.empty()) {
      return "text_config." + inner;
    }
  }
  if (config.Find(key) != nullptr) return std::string(key);
  for (const Spelling& spelling : kSpellings) {
    if (spelling.key != key) continue;
    const nlohmann::json* value =
        FindInJson(config.json(), nlohmann::json::json_pointer(spelling.pointer));
    if (value == nullptr || value->is_null()) continue;
    std::string dotted = spelling.pointer + 1;
    std::ranges::replace(dotted, '/', '.');
    return dotted;
  }
  return "";
}

}  // namespace ckptest::detail
