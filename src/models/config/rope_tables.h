// Some kinds of RoPE scaling reach a GGUF only as a table, with a divisor for each frequency:
// Llama 3's and Gemma 4's as rope_freqs, and Phi-3's as rope_factors_long and rope_factors_short.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"
#include "models/config/description.h"

namespace ckptest::detail {

// A GGUF's tensors have ".weight" after these.
inline constexpr std::string_view kRopeTableNames[] = {"rope_freqs", "rope_factors_long",
                                                       "rope_factors_short"};

using RopeTables = std::map<std::string, std::vector<double>>;

// The tables that a config calls for. `scaling` is its rope_scaling.
RopeTables ComputeRopeTables(const ModelDescription& model, const Settings& scaling);

RopeTables ReadRopeTables(const Checkpoint& gguf);

}  // namespace ckptest::detail
