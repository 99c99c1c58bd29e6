// What config.json says of the language model, in one spelling:
//
//   const Settings model = ModelSettingsIn(ReadSettings(folder / "config.json"));
//   const std::optional<double> base = model.Number("rope_theta");
#pragma once

#include <string>
#include <string_view>

#include "models/config/settings.h"

namespace ckptest::detail {

// The keys of `config`, with those of a multimodal model's `text_config` laid over them. These are
// filled in from other families' names, and from those of transformers 4 or 5:
//
//   num_hidden_layers, hidden_size, intermediate_size, num_attention_heads, num_key_value_heads,
//   head_dim, num_experts, num_experts_per_tok, max_position_embeddings, norm_eps, dtype,
//   rope_theta, rope_local_base_freq, partial_rotary_factor, rope_scaling
//
// rope_scaling has its kind in "rope_type", and is absent if nothing is scaled. No default is
// filled in, since defaults depend on the architecture.
Settings ModelSettingsIn(const Settings& config);

// How `config` spells one of those keys: "n_layer", "text_config.rope_parameters.rope_theta". Empty
// if it does not have it.
std::string SpellingIn(const Settings& config, std::string_view key);

}  // namespace ckptest::detail
