// What a model's settings say, under names that belong to no format. config.json's "n_head" and a
// GGUF's "llama.attention.head_count" are both "heads":
//
//   const ModelDescription model = DescribeConfig(ReadSettings(folder / "config.json"));
//   if (const Stated* heads = model.Find("heads")) Print(heads->Text());  // "12 (n_head)"
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ckptest/checkpoint.h"
#include "models/config/settings.h"

namespace ckptest::detail {

enum class Basis : std::uint8_t {
  kWritten,
  kImplied,  // The key is absent, and the loader is known to take this value.
  kGuessed,  // The key is absent. Most families take this value, so another one proves nothing.
};

struct Stated {
  nlohmann::json value;  // It may be a list, with an item for each layer.
  std::string key;       // As the file spells it, or would.
  Basis basis = Basis::kWritten;

  std::string Text() const;  // "12 (n_head)", "64 (head_dim is absent)". Escaped.
};

struct SettingRow {
  std::string_view name;
  // Alternatives with spaces between them, of which the first that is there counts. The keys of a
  // config are those of ModelSettingsIn, and a GGUF's follow the name of its architecture.
  std::string_view config_keys;
  std::string_view gguf_keys;
  bool is_always_converted = true;  // If the config has it, apart from what AsConverted drops.
};

// The one whose difference tells most comes first.
std::span<const SettingRow> SettingRows();

struct ModelDescription {
  std::string architecture;        // general.architecture, or the language model's model_type.
  std::optional<Settings> config;  // As ModelSettingsIn gives it. A GGUF has none.
  std::map<std::string, Stated, std::less<>> settings;
  std::map<std::string, Stated, std::less<>> other_keys;  // A GGUF's, that no row has a name for.

  const Stated* Find(std::string_view name) const;

  // The value, if it is one positive integer below 2^31, and no guess. Else 0.
  std::int64_t Size(std::string_view name) const;

  // Gives a value to a setting that has none.
  void Assume(std::string_view name, nlohmann::json value, std::string key, Basis basis);
};

// Whether it is known what the settings mean for this model_type or general.architecture.
bool IsKnownFamily(const ModelDescription& model);

// Throws ArtifactError if a setting that it must interpret has the wrong type.
ModelDescription DescribeConfig(const Settings& config);

// `keys` is the file's metadata. The RoPE tables are those among `tensors`.
ModelDescription DescribeGguf(const Settings& keys, const Checkpoint& tensors);

// What llama.cpp's converter makes of a config's description, for the architecture of `gguf`:
// without the settings that it never writes, and with those that it restates.
ModelDescription AsConverted(ModelDescription described, const ModelDescription& gguf);

}  // namespace ckptest::detail
