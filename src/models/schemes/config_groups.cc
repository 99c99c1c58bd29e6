#include "models/schemes/config_groups.h"

#include <algorithm>
#include <cstddef>
#include <nlohmann/json.hpp>
#include <tuple>
#include <vector>

#include "models/config/python_regex.h"
#include "models/schemes/parts.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::string_view kKnownFormats[] = {"",
                                              "dense",
                                              "mixed-precision",
                                              "naive-quantized",
                                              "int-quantized",
                                              "float-quantized",
                                              "pack-quantized",
                                              "mxfp8-quantized",
                                              "mxfp4-pack-quantized",
                                              "nvfp4-pack-quantized"};

bool RegexTargets(const Layer& layer, const std::string& pattern) {
  if (const auto matches = RegexMatches(pattern, layer.module(), Anchor::kStart)) return *matches;
  layer.Refuse(Cat("its configuration has a regex that cannot be read, or is too long to match: ",
                   Quoted(pattern)));
}

// The better a target fits, the lower its rank. A checkpoint does not record classes, so they are
// told from the name, and the shapes must then bear the choice out.
enum class Fit { kName, kRegex, kLikelyClass, kLinear, kNone };

Fit FitOf(const Layer& layer, const std::string& target) {
  if (target == layer.module()) return Fit::kName;
  if (target.starts_with("re:"))
    return RegexTargets(layer, target.substr(3)) ? Fit::kRegex : Fit::kNone;
  if (target == "Embedding" && LeafOf(layer.module()).find("embed") != std::string_view::npos) {
    return Fit::kLikelyClass;
  }
  return target == "Linear" ? Fit::kLinear : Fit::kNone;
}

Settings TargetingGroup(const Layer& layer, const std::vector<Settings>& groups) {
  if (groups.size() == 1) return groups[0];
  // Among regexes that match, compressed-tensors takes the first in the alphabet.
  std::tuple<Fit, std::string, std::size_t> best = {Fit::kNone, "", 0};
  for (std::size_t index = 0; index < groups.size(); ++index) {
    for (const std::string& target :
         groups[index].Texts("targets").value_or(std::vector<std::string>())) {
      best = std::min(best, {FitOf(layer, target), target, index});
    }
  }
  if (std::get<Fit>(best) == Fit::kNone) layer.Refuse("none of the config_groups targets it");
  return groups[std::get<std::size_t>(best)];
}

void RequireKnownFormat(const Layer& layer, const std::string& format) {
  if (std::ranges::find(kKnownFormats, format) != std::end(kKnownFormats)) return;
  layer.Refuse(Cat("the format ", Quoted(format), " is not supported"));
}

}  // namespace

std::optional<ConfigGroup> ConfigGroupOf(const Layer& layer, const Settings& settings) {
  if (const auto sparsity = settings.Object("sparsity_config");
      sparsity && !sparsity->json().empty() && sparsity->Text("format") != "dense") {
    layer.Refuse("a model with a sparsity_config is not supported");
  }
  const std::string model_format = settings.Text("format").value_or("");
  RequireKnownFormat(layer, model_format);
  std::vector<Settings> groups = settings.ObjectsIn("config_groups");
  std::erase_if(groups, [](const Settings& group) { return !group.Object("weights"); });
  if (groups.empty()) return std::nullopt;
  const Settings group = TargetingGroup(layer, groups);
  const std::string format = group.Text("format").value_or(model_format);
  RequireKnownFormat(layer, format);
  return ConfigGroup{group.Object("weights").value(), format};
}

std::optional<ScaleBlock> BlockOf(const Layer& layer, const ConfigGroup& group) {
  const Settings& weights = group.weights;
  const std::string strategy = weights.Text("strategy").value_or("");
  if (strategy == "tensor") return ScaleBlock{};
  if (strategy == "channel") return ScaleBlock{.rows = 1};
  if (strategy == "block" || (strategy.empty() && weights.Find("block_structure") != nullptr)) {
    return BlockAt(layer, weights, "block_structure");
  }
  if (strategy.empty() && weights.Find("group_size") == nullptr) return std::nullopt;
  if (!strategy.empty() && strategy != "group" && strategy != "tensor_group") {
    layer.Refuse(Cat("the strategy ", Quoted(strategy), " is not supported"));
  }
  return ScaleBlock{1, GroupSizeIn(layer, weights, ScaleBlock::kAll)};
}

std::optional<ScaleBlock> BlockAt(const Layer& layer, const Settings& settings,
                                  std::string_view key) {
  const std::optional<std::vector<std::int64_t>> sides = settings.Integers(key);
  if (!sides) return std::nullopt;
  if (sides->size() != 2 || std::ranges::min(*sides) < 1) {
    layer.Refuse(Cat("its configuration has a ", key, " of ", ShapeText(*sides)));
  }
  return ScaleBlock{(*sides)[0], (*sides)[1]};
}

}  // namespace ckptest::detail
