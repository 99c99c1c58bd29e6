// transformers and MLX can store a layer's experts as stacks, where published files have them
// apart.
#pragma once

#include <optional>
#include <string>

#include "models/layouts/gguf_layout.h"

namespace ckptest::detail {

// Takes "mlp.experts.gate_up_proj" to "mlp.experts.0.gate_proj.weight" and so on. Nothing, for a
// tensor that is no such stack.
std::optional<Conversion> Unstacked(const std::string& name, const Tensor& stack);

// Whether its name alone allows that.
bool MayBeStackOfExperts(std::string_view name);

}  // namespace ckptest::detail
