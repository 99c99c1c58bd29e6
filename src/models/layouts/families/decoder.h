// What most language models have in common. A family starts from it, and adds its own rules.
#pragma once

#include <string_view>

#include "models/layouts/rule.h"

namespace ckptest::detail {

// Llama's names, with no rows moved.
Layout PlainDecoder(const HeaderKeys& keys);

// A router and experts under "mlp.", stored apart, and a shared expert of that name.
Rules Experts(std::string_view shared_expert);

// Attention's projections, fused or not, with steps for the rows of q and k.
Rules MovedQueriesAndKeys(const Step& queries, const Step& keys);

// The modules that only a layer for multi-token prediction has.
Rules PredictionLayer();

// For a model whose norms multiply by 1 + weight. It changes the rules that are there so far.
void SubtractOneFromNorms(Layout& layout);

}  // namespace ckptest::detail
