#include "models/adapters/mergeable.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "text/errors.h"
#include "text/json.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::pair<std::string_view, std::string_view> kUnmergeableSettings[] = {
    {"alora_invocation_tokens", "an aLoRA acts on some tokens only, so it has no merged form"},
    {"arrow_config", "Arrow chooses among adapters for each token, so it has no merged form"},
    {"use_qalora", "PEFT cannot merge a QALoRA either"},
    {"layer_replication", "repeated layers share their weights, so PEFT cannot merge them either"},
    {"target_parameters", "a LoRA on parameters, such as stacked experts, is unsupported"},
    {"enable_lora", "a LoRA on parts of a fused layer is unsupported"},
};

// PEFT names each variant of LoRA "use_..." or "..._config". These are followed, or only say how
// training began.
constexpr std::string_view kMergeableVariants[] = {
    "use_dora",     "use_rslora",   "eva_config",     "loftq_config",
    "corda_config", "astra_config", "lora_ga_config", "runtime_config"};

// The others subtract the first factors from the base, or quantise it.
constexpr std::string_view kInitsThatKeepTheBase[] = {"gaussian", "eva", "orthogonal", "mica",
                                                      "nora"};

std::string_view WhyUnmergeable(const std::string& key, const nlohmann::json& value) {
  if (value.empty() || value == false) return {};
  for (const auto& [setting, reason] : kUnmergeableSettings) {
    if (key == setting) return reason;
  }
  if (key == "init_lora_weights" && value != true &&
      !(value.is_string() && std::ranges::count(kInitsThatKeepTheBase, value.get<std::string>()))) {
    return "the adapter may belong to a base that this initialisation has changed; convert it to a "
           "plain LoRA, or merge it into that changed base with the setting true";
  }
  const bool is_variant = key.starts_with("use_") || key.ends_with("_config");
  return is_variant && std::ranges::count(kMergeableVariants, key) == 0
             ? "this variant of LoRA is unsupported"
             : "";
}

}  // namespace

void RequireMergeable(const Settings& adapter_config) {
  for (const auto& item : adapter_config.json().items()) {
    const std::string_view reason = WhyUnmergeable(item.key(), item.value());
    if (reason.empty()) continue;
    ThrowArtifactError(adapter_config.path(),
                       Cat("cannot merge with ", Quoted(item.key()), " set to ",
                           BriefJson(item.value()), ": ", reason));
  }
}

}  // namespace ckptest::detail
