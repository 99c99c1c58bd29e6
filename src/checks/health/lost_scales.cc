#include "checks/health/lost_scales.h"

#include <algorithm>
#include <compare>
#include <map>
#include <string_view>
#include <utility>

namespace ckptest::detail {
namespace {

// How a weight's name turns into its scale's: "qweight" into "scales", or "" into "_scale".
struct ScaleNaming {
  std::string weight_ending;
  std::string scale_ending;

  ScaleNaming(std::string_view weight, std::string_view scale) {
    const auto differ = std::ranges::mismatch(weight, scale);
    weight_ending.assign(differ.in1, weight.end());
    scale_ending.assign(differ.in2, scale.end());
  }

  std::string ScaleOf(const std::string& weight) const {
    return weight.substr(0, weight.size() - weight_ending.size()) + scale_ending;
  }

  std::strong_ordering operator<=>(const ScaleNaming&) const = default;
};

// The same for one weight of every layer and expert.
std::string NameWithoutDigits(std::string name) {
  std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
  return name;
}

}  // namespace

void LostScaleFinder::AddCompanion(const std::string& name, const Companion& companion) {
  if (companion.role == CompanionRole::kExtraScale && !companion.payload.empty()) {
    extras_.push_back({name, companion.payload});
  }
}

// Any weight of the same dtype is a sibling, since a payload means nothing without its scale.
void LostScaleFinder::FindMainScales(const Checkpoint& checkpoint,
                                     std::vector<LostScale>& lost) const {
  std::map<std::pair<DType, ScaleNaming>, std::string> siblings;
  std::vector<const Payload*> unscaled;
  for (const Payload& payload : payloads_) {
    const std::vector<std::string> scales = ScaleNamesOf(payload.name, payload.dtype);
    const auto present = std::ranges::find_if(
        scales, [&](const std::string& scale) { return checkpoint.contains(scale); });
    if (present == scales.end()) {
      unscaled.push_back(&payload);
    } else {
      siblings.try_emplace({payload.dtype, {payload.name, *present}}, payload.name);
    }
  }
  for (const Payload* payload : unscaled) {
    for (const std::string& scale : ScaleNamesOf(payload->name, payload->dtype)) {
      const auto sibling = siblings.find({payload->dtype, {payload->name, scale}});
      if (sibling == siblings.end()) continue;
      lost.push_back({payload->name, scale, sibling->second});
      break;
    }
  }
}

// Only some kinds of weight have these, so siblings are the same weight in other layers and
// experts, and at least half of them must have it.
void LostScaleFinder::FindExtraScales(const Checkpoint& checkpoint,
                                      std::vector<LostScale>& lost) const {
  std::map<std::string, std::map<ScaleNaming, std::vector<std::string>>> holders;
  for (const ExtraScale& extra : extras_) {
    holders[NameWithoutDigits(extra.payload)][{extra.payload, extra.name}].push_back(extra.payload);
  }
  std::map<std::pair<std::string, DType>, std::vector<std::string>> families;
  for (const Payload& payload : payloads_) {
    families[{NameWithoutDigits(payload.name), payload.dtype}].push_back(payload.name);
  }
  for (const auto& [family, weights] : families) {
    for (const auto& [naming, siblings] : holders[family.first]) {
      std::vector<LostScale> lacking;
      for (const std::string& weight : weights) {
        if (!weight.ends_with(naming.weight_ending)) continue;
        std::string scale = naming.ScaleOf(weight);
        if (!checkpoint.contains(scale)) lacking.push_back({weight, std::move(scale), siblings[0]});
      }
      if (2 * lacking.size() > weights.size()) continue;
      lost.insert(lost.end(), lacking.begin(), lacking.end());
    }
  }
}

std::vector<LostScale> LostScaleFinder::Find(const Checkpoint& checkpoint) const {
  std::vector<LostScale> lost;
  FindMainScales(checkpoint, lost);
  FindExtraScales(checkpoint, lost);
  return lost;
}

}  // namespace ckptest::detail
