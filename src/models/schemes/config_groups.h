// The `config_groups` of compressed-tensors, which ModelOpt writes too. Each group says how the
// layers that it targets are quantised.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "models/config/settings.h"
#include "models/decoding/decoded.h"
#include "models/schemes/layer.h"

namespace ckptest::detail {

struct ConfigGroup {
  Settings weights;    // num_bits, type, strategy, group_size, symmetric and so on.
  std::string format;  // The group's own, or else the model's. It may be empty.
};

// The group that targets the layer by its name, or else by a regex, or else by its class. Nothing
// if the settings have no groups. It refuses sparse models and formats that cannot be read.
std::optional<ConfigGroup> ConfigGroupOf(const Layer& layer, const Settings& settings);

// What shares a scale, if the group says so.
std::optional<ScaleBlock> BlockOf(const Layer& layer, const ConfigGroup& group);

// A block size that is written as [rows, columns].
std::optional<ScaleBlock> BlockAt(const Layer& layer, const Settings& settings,
                                  std::string_view key);

}  // namespace ckptest::detail
