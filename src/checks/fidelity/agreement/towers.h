// Which settings describe which stack. A model may have several: an encoder and a decoder, or a
// language model and a vision tower.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "checks/fidelity/agreement/stacks.h"
#include "models/config/description.h"

namespace ckptest::detail {

struct Tower {
  const Stack* stack = nullptr;
  ModelDescription model;  // It has "layers".
  // It is of a known family, or its layers are all built of known parts and of one kind. Only then
  // is it sure that the settings mean what they usually do.
  bool is_familiar = false;

  // Whether the config has this key, or the GGUF has it after its architecture, with a value other
  // than false, 0 or an empty one.
  bool Sets(std::string_view key) const;
};

// `config` is the whole of config.json, if `model` is from one. A stack that no settings are sure
// to describe is left out.
std::vector<Tower> FindTowers(const std::vector<Stack>& stacks, const ModelDescription& model,
                              const std::optional<Settings>& config);

}  // namespace ckptest::detail
