// What PEFT's adapter_config.json, and the names of an adapter's tensors, say of each module:
//
//   const LoraSettings lora(ConfigFolderOf(artifact) / kAdapterConfigName);
//   const auto [owner, part] = ParseAdapterName("base_model.model.h.0.q_proj.lora_A.weight");
//   if (part == LoraPart::kA && lora.Targets(owner)) rank = lora.RankOf(owner);
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "models/config/settings.h"

namespace ckptest::detail {

inline constexpr std::string_view kAdapterConfigName = "adapter_config.json";

enum class LoraPart {
  kA,           // [rank, in], or [rank, in, kernel...]
  kB,           // [out, rank], or [out, rank, 1...]
  kBiasOfB,     // [out], with lora_bias
  kEmbeddingA,  // [rank, tokens]
  kEmbeddingB,  // [width, rank]
  kMagnitude,   // [out], with use_dora
  kTokenRows,   // [indices, width], with trainable_token_indices
  kWhole,       // It replaces a tensor of the base: a saved module, a bias, an embedding.
  kUnknown,     // It is named like a part of LoRA, but is none of these.
};

struct AdapterName {
  // The module, or for kWhole and kUnknown the tensor, without "base_model.model." and
  // "base_layer".
  std::string owner;
  LoraPart part;
};

AdapterName ParseAdapterName(std::string_view name);

// What follows the module in a tensor's name: ".lora_A.weight". Empty for kWhole and kUnknown.
std::string_view EndingOf(LoraPart part);

// Modules are named as in AdapterName::owner, and matched by PEFT's rules. Whatever cannot be told,
// for a broken setting or pattern, throws ArtifactError.
class LoraSettings {
 public:
  // Also throws, naming the method, if the file is not that of a LoRA.
  explicit LoraSettings(const std::filesystem::path& file);

  const Settings& settings() const { return settings_; }

  std::int64_t RankOf(std::string_view module) const;
  double AlphaOf(std::string_view module) const;
  double ScaleOf(std::string_view module) const;  // Alpha over the rank, or with rsLoRA its root.

  // Whether PEFT gives the module a LoRA. True of any module that is not excluded, if the file
  // leaves the choice to PEFT: target_modules is absent, or "all-linear".
  bool Targets(std::string_view module) const;

  // Whether it is one of modules_to_save, or lies within one.
  bool SavesWhole(std::string_view module) const;

 private:
  // The key of rank_pattern or alpha_pattern that applies. Null if none does.
  const std::string* FirstMatch(std::string_view setting, const std::vector<std::string>& patterns,
                                std::string_view module) const;
  bool IsListed(std::string_view setting, std::string_view module) const;
  bool IsInChosenLayer(std::string_view module) const;
  bool EndsWithPattern(std::string_view setting, const std::string& pattern,
                       std::string_view module) const;
  bool MatchesWhole(std::string_view setting, const std::string& pattern,
                    std::string_view module) const;

  Settings settings_;
  std::vector<std::string> rank_patterns_;  // Both in the order of the file.
  std::vector<std::string> alpha_patterns_;
};

}  // namespace ckptest::detail
