// Finds the rule for a tensor of a GGUF, and spells its names out.
#pragma once

#include <optional>
#include <string_view>

#include "models/layouts/rule.h"

namespace ckptest::detail {

// The rule that has `name` among its sources, with whole names on both sides. For a factor of a
// LoRA, its targets are PEFT's names, and its steps only those that concern that factor.
std::optional<Rule> RuleFor(std::string_view name, const Layout& layout, const HeaderKeys& keys);

}  // namespace ckptest::detail
