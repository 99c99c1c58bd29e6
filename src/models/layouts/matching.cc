#include "models/layouts/matching.h"

#include <algorithm>
#include <string>

#include "models/layouts/steps.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::optional<Rule> FindRuleIn(const Rules& rules, std::string_view name,
                               std::string_view source_prefix, std::string_view target_prefix) {
  if (!name.starts_with(source_prefix)) return std::nullopt;
  name.remove_prefix(source_prefix.size());
  for (auto rule = rules.rbegin(); rule != rules.rend(); ++rule) {
    for (const std::string& source : rule->sources) {
      if (!name.starts_with(source)) continue;
      const std::string_view parameter = name.substr(source.size());
      if (!parameter.empty() && parameter != ".weight" && parameter != ".bias") continue;
      Rule whole = *rule;
      for (std::string& each : whole.sources) each = Cat(source_prefix, each, parameter);
      for (std::string& each : whole.targets) each = Cat(target_prefix, each, parameter);
      return whole;
    }
  }
  return std::nullopt;
}

std::optional<Rule> RuleForModel(std::string_view name, const Layout& layout,
                                 const HeaderKeys& keys) {
  std::optional<Rule> rule = FindRuleIn(layout.outside, name, "", "");
  if (rule || keys.layer_prefix().empty()) return rule;
  return FindRuleIn(layout.in_layer, name, keys.layer_prefix(), layout.layer);
}

// A weight that the converter cuts, joins or transposes has no factors that are PEFT's own.
std::optional<Rule> RuleForFactor(std::string_view name, bool is_a, std::optional<Rule> weight) {
  constexpr std::string_view kWeight = "weight";
  if (!weight || weight->sources.size() != 1 || weight->targets.size() != 1 ||
      !weight->targets[0].ends_with(kWeight) ||
      std::ranges::count(weight->steps, Step::kMore, &Step::moves) > 0) {
    return std::nullopt;
  }
  const bool is_embedding = name.starts_with("token_embd.");
  std::string target = weight->targets[0];
  target.resize(target.size() - kWeight.size());
  target += is_embedding ? Cat("lora_embedding_", is_a ? 'A' : 'B')
                         : Cat("lora_", is_a ? 'A' : 'B', ".weight");
  std::erase_if(weight->steps,
                [&](const Step& step) { return is_a != (step.moves == Step::kColumns); });
  if (is_embedding && is_a) weight->steps.push_back(Transpose());
  return Rule{std::string(name), target, weight->steps};
}

}  // namespace

std::optional<Rule> RuleFor(std::string_view name, const Layout& layout, const HeaderKeys& keys) {
  const bool is_factor = name.ends_with(".lora_a") || name.ends_with(".lora_b");
  std::optional<Rule> rule =
      RuleForModel(is_factor ? name.substr(0, name.rfind('.')) : name, layout, keys);
  if (is_factor) rule = RuleForFactor(name, name.ends_with('a'), rule);
  if (rule && (is_factor || keys.is_adapter())) {
    for (std::string& target : rule->targets) target.insert(0, "base_model.model.");
  }
  return rule;
}

}  // namespace ckptest::detail
