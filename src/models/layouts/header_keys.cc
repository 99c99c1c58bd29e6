#include "models/layouts/header_keys.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "models/config/config_files.h"
#include "models/config/model_settings.h"
#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kMaxSizeInHeader = 1 << 20;  // So that a product of three cannot overflow.

// The converter gives an adapter none of its base's keys.
void AddKeysOfBase(const Artifact& adapter, const std::string& architecture, nlohmann::json& keys) {
  const std::optional<Settings> config =
      ReadSettingsIfThere(ConfigFolderOf(adapter) / "config.json");
  if (!config) return;
  const Settings base = ModelSettingsIn(*config);
  for (const auto& [key, setting] : {std::pair("attention.head_count", "num_attention_heads"),
                                     std::pair("attention.head_count_kv", "num_key_value_heads"),
                                     std::pair("ssm.group_count", "linear_num_key_heads"),
                                     std::pair("ssm.time_step_rank", "linear_num_value_heads"),
                                     std::pair("ssm.state_size", "linear_key_head_dim")}) {
    if (const auto value = base.Integer(setting)) keys.emplace(Cat(architecture, '.', key), *value);
  }
}

}  // namespace

HeaderKeys::HeaderKeys(std::shared_ptr<const Artifact> artifact) : artifact_(std::move(artifact)) {
  const auto metadata = std::make_shared<nlohmann::json>(artifact_->metadata());
  metadata_ = metadata;
  // A view keeps these keys, and a vocabulary is large.
  for (auto item = metadata->begin(); item != metadata->end();) {
    item = item.key().starts_with("tokenizer.") ? metadata->erase(item) : std::next(item);
  }
  if (is_adapter()) AddKeysOfBase(*artifact_, architecture(), *metadata);
}

HeaderKeys HeaderKeys::Of(std::string_view tensor_name) const {
  constexpr std::string_view kLayers = "blk.";
  HeaderKeys keys = *this;
  const std::size_t at = tensor_name.find(kLayers);
  if (at == std::string_view::npos) return keys;
  const std::string_view stack = tensor_name.substr(0, at);
  if (!stack.empty() && stack != "enc." && stack != "dec.") return keys;
  std::uint16_t layer = 0;
  const std::string_view digits = tensor_name.substr(at + kLayers.size());
  std::from_chars(digits.data(), digits.data() + digits.size(), layer);
  if (std::string prefix = Cat(stack, kLayers, layer, '.'); tensor_name.starts_with(prefix)) {
    keys.layer_prefix_ = std::move(prefix);
    keys.layer_ = layer;
  }
  return keys;
}

bool HeaderKeys::FileHas(std::string_view tensor_name) const {
  return std::binary_search(artifact_->tensor_names.begin(), artifact_->tensor_names.end(),
                            tensor_name);
}

bool HeaderKeys::LayerHas(std::string_view name_in_layer) const {
  return FileHas(Cat(layer_prefix_, name_in_layer));
}

bool HeaderKeys::HasWholeKey(std::string_view key) const { return metadata_->contains(key); }

bool HeaderKeys::Has(std::string_view key) const {
  return HasWholeKey(Cat(architecture(), '.', key));
}

std::optional<std::int64_t> HeaderKeys::FindSize(std::string_view key) const {
  const auto found = metadata_->find(Cat(architecture(), '.', key));
  if (found == metadata_->end()) return std::nullopt;
  const auto index = static_cast<std::size_t>(layer_);
  const nlohmann::json& value =
      found->is_array() && index < found->size() ? found->at(index) : *found;
  const std::int64_t size = value.is_number_integer() ? value.get<std::int64_t>() : 0;
  return size > 0 && size <= kMaxSizeInHeader ? std::optional(size) : std::nullopt;
}

std::int64_t HeaderKeys::Size(std::string_view key) const {
  if (const std::optional<std::int64_t> size = FindSize(key)) return *size;
  ThrowArtifactError(
      path(), Cat("the converter's work cannot be undone, since ", architecture(), '.', key,
                  " is absent or not a positive integer of a plausible size",
                  is_adapter() ? "; put the base model's config.json beside this adapter" : ""));
}

// Without grouped queries, a file need not give it.
std::int64_t HeaderKeys::key_heads() const {
  constexpr std::string_view kKey = "attention.head_count_kv";
  return Has(kKey) ? Size(kKey) : heads();
}

std::string HeaderKeys::Text(std::string_view whole_key) const {
  const auto found = metadata_->find(whole_key);
  return found != metadata_->end() && found->is_string() ? found->get<std::string>() : "";
}

}  // namespace ckptest::detail
