#include "checks/health/optimizer_state.h"

#include <cstddef>
#include <optional>
#include <vector>

#include "checks/health/name_parts.h"
#include "tensor/data.h"
#include "tensor/origin.h"

namespace ckptest::detail {
namespace {

// Where the next part of `name` that is `part` starts, or npos. `part` includes its dot.
std::size_t FindWholePart(std::string_view name, std::string_view part, std::size_t from = 0) {
  std::size_t at = name.find(part, from);
  while (at != std::string_view::npos && at > 0 && name[at - 1] != '.') {
    at = name.find(part, at + 1);
  }
  return at;
}

// Some formats hold tensors alone, and so no "param_groups". Then "3.sum" and "fc.weight.sum" are
// state, but "3.weight" is not: a model too may be saved under "state".
bool IsSlotOfParameter(std::string_view under_state) {
  const std::vector<std::string_view> parts = DottedParts(under_state);
  if (parts.size() < 2) return false;
  if (NameWords(parts.back()).HasAny({"weight", " bias", " kernel ", "scale"})) return false;
  const std::string_view parameter = parts[parts.size() - 2];
  return parameter == "weight" || parameter == "bias" ||
         (parts.size() == 2 && IsNumberPart(parameter));
}

}  // namespace

OptimizerStates::OptimizerStates(const Checkpoint& checkpoint) {
  for (const auto& artifact : DataOf(checkpoint).artifacts) {
    for (const std::string& name : artifact->plain_names) {
      const std::size_t at = FindWholePart(name + '.', "param_groups.");
      if (at != std::string_view::npos) optimizers_.insert(name.substr(0, at));
    }
  }
}

bool OptimizerStates::ContainName(std::string_view name) const {
  constexpr std::string_view kState = "state.";
  for (std::size_t at = FindWholePart(name, kState); at != std::string_view::npos;
       at = FindWholePart(name, kState, at + 1)) {
    if (optimizers_.contains(name.substr(0, at))) return true;
    // Only the last can be told by its shape, and trying each would take quadratic time.
    if (FindWholePart(name, kState, at + 1) == std::string_view::npos) {
      return IsSlotOfParameter(name.substr(at + kState.size()));
    }
  }
  return false;
}

bool OptimizerStates::Contain(std::string_view name, const Tensor& tensor) const {
  const std::optional<Origin>& origin = DataOf(tensor).origin;
  return ContainName(name) || (origin && origin->name != name && ContainName(origin->name));
}

}  // namespace ckptest::detail
