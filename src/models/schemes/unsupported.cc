// Schemes that are known only well enough to be refused by name, even without a configuration.
#include <optional>
#include <vector>

#include "models/schemes/layer.h"
#include "models/schemes/scheme.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

struct ForeignScheme {
  std::string_view name;
  std::string_view payload;
  std::string_view companion;
};

constexpr ForeignScheme kForeignSchemes[] = {
    {"Marlin", "B", "s"},
    {"HQQ", "W_q", "scale"},
    {"AQLM", "codes", "codebooks"},
    {"EXL2", "q_weight", "q_scale"},
    {"EXL3", "trellis", "suh"},
    {"Quanto", "_data", "_scale"},
    {"TorchAO", "_weight_qdata", "_weight_scale"},
    {"a sparse bitmask", "compressed", "bitmask"},
};

std::optional<Weight> RefuseForeignScheme(Layer& layer) {
  for (const ForeignScheme& scheme : kForeignSchemes) {
    if (layer.leaf() == scheme.payload && layer.Has(scheme.companion)) {
      layer.Refuse(Cat("it is stored as ", scheme.name, ", which is not supported"));
    }
  }
  return std::nullopt;
}

}  // namespace

Scheme UnsupportedSchemes() {
  static const std::vector<Convention> conventions = [] {
    std::vector<Convention> all;
    for (const ForeignScheme& scheme : kForeignSchemes) {
      all.push_back({scheme.payload, PayloadType::kInteger, scheme.companion, Part::kDescriptor,
                     Naming::kCommon});
    }
    return all;
  }();
  return {conventions, RefuseForeignScheme};
}

}  // namespace ckptest::detail
