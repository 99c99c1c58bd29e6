#include "checks/fidelity/agreement/towers.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "text/text.h"
#include "text/word_list.h"

namespace ckptest::detail {
namespace {

bool IsPlainlyBuilt(const Tower& tower) {
  if (tower.model.architecture.empty()) return false;  // The file may be a training script's own.
  const nlohmann::json* kinds =
      tower.model.config ? tower.model.config->Find("layer_types") : nullptr;
  if (kinds != nullptr &&
      std::adjacent_find(kinds->begin(), kinds->end(), std::not_equal_to()) != kinds->end()) {
    return false;
  }
  return std::ranges::none_of(tower.stack->layers, [](const auto& layer) {
    return std::ranges::any_of(layer.second, &LayerTensor::is_in_foreign_unit);
  });
}

bool Mentions(const Stack& stack, std::string_view text) {
  return stack.prefix.find(text) != std::string::npos;
}

// The key of the nested config that the stack is named after: "vision_config", "decoder".
std::string NestedKeyOf(const Stack& stack, const Settings& config) {
  std::string best;
  std::size_t earliest = std::string::npos;
  for (const auto& item : config.json().items()) {
    std::string_view stem = item.key();
    if (!item.value().is_object() || stem == "text_config") continue;
    if (!stem.ends_with("_config") && !IsAnyOf(stem, "encoder decoder")) continue;
    if (stem.ends_with("_config")) stem.remove_suffix(7);
    const std::size_t at = stack.prefix.find(stem == "vision" ? "vis" : stem);
    if (at < earliest) std::tie(best, earliest) = std::pair(item.key(), at);
  }
  return best;
}

ModelDescription DescribeNested(const Settings& config, const std::string& key) {
  const Settings nested = config.Object(key).value();
  ModelDescription model = DescribeConfig(nested);
  // Towers that have a depth mean other things by the other keys.
  if (const nlohmann::json* depth = nested.Find("depth"); depth && !model.Find("layers")) {
    model.settings = {{"layers", {*depth, "depth"}}};
  }
  for (auto& [name, stated] : model.settings) stated.key = Cat(key, '.', stated.key);
  return model;
}

// An encoder and a decoder may share one config, with a few keys each.
ModelDescription DescribeHalf(ModelDescription model, std::string_view half) {
  if (const Stated* layers = model.Find("decoder_layers"); layers && half == "decoder") {
    model.settings["layers"] = *layers;
  }
  for (const auto& [name, ending] :
       {std::pair("layers", "_layers"), {"heads", "_attention_heads"}, {"ffn_width", "_ffn_dim"}}) {
    const std::string key = Cat(half, ending);
    if (const nlohmann::json* value = model.config ? model.config->Find(key) : nullptr) {
      model.settings[name] = {*value, key};
    }
  }
  return model;
}

}  // namespace

bool Tower::Sets(std::string_view key) const {
  const nlohmann::json* value = model.config ? model.config->Find(key) : nullptr;
  if (const auto found = model.other_keys.find(key); found != model.other_keys.end()) {
    value = &found->second.value;
  }
  return value != nullptr && !value->empty() && *value != false && *value != 0;
}

std::vector<Tower> FindTowers(const std::vector<Stack>& stacks, const ModelDescription& model,
                              const std::optional<Settings>& config) {
  // Of the stacks that one set of settings might describe, one with their count of layers is
  // theirs. Else the largest is.
  const auto merit = [](const Tower& tower) {
    return std::pair(std::ssize(tower.stack->layers) == tower.model.Size("layers"),
                     tower.stack->values);
  };
  std::map<std::string, Tower> by_key;
  for (const Stack& stack : stacks) {
    const std::string nested = config ? NestedKeyOf(stack, *config) : "";
    Tower tower = {&stack, nested.empty() ? model : DescribeNested(*config, nested)};
    const bool is_second_half = Mentions(stack, "decoder.") || stack.prefix == "dec.blk.";
    if (is_second_half) {
      tower.model = DescribeHalf(std::move(tower.model), "decoder");
    } else if (Mentions(stack, "encoder.")) {
      tower.model = DescribeHalf(std::move(tower.model), "encoder");
    }
    if (tower.model.Size("layers") == 0) continue;
    // A language model's settings say nothing of a tower that has none of its own.
    const bool is_unmatched = nested.empty() && config && config->Find("text_config") != nullptr &&
                              (Mentions(stack, "encoder.") || is_second_half);
    tower.is_familiar = !is_unmatched && (IsKnownFamily(tower.model) || IsPlainlyBuilt(tower));
    const bool has_halves = !config || config->Flag("is_encoder_decoder") == true;
    const std::string key =
        Cat(tower.model.Find("layers")->key, is_second_half && has_halves ? " decoder" : "");
    const auto [place, is_new] = by_key.try_emplace(key, tower);
    if (!is_new && merit(tower) > merit(place->second)) place->second = std::move(tower);
  }
  std::vector<Tower> towers;
  for (auto& [key, tower] : by_key) towers.push_back(std::move(tower));
  return towers;
}

}  // namespace ckptest::detail
