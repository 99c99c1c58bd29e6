// Weights that training starts at zero, so that what they belong to has no effect at first. Their
// values look just like lost ones, so only names can tell.
#pragma once

#include <string_view>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// The factor of an adapter that starts at zero, or as the same constant in every layer. It stays so
// in a layer that gets no gradient. The other factor, such as a LoRA's A, is an ordinary weight.
bool IsBlankAdapterFactor(const Checkpoint& checkpoint, std::string_view name);

enum class ZeroStart {
  kNever,
  kByDesign,    // A ControlNet's zero convolutions, or the modulation of adaLN-Zero.
  kWithOthers,  // The last projections, which only such a model starts at zero.
};

ZeroStart ZeroStartOfProjection(std::string_view name);

}  // namespace ckptest::detail
