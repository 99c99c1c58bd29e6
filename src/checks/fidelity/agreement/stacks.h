// A model's tensors, sorted into stacks of numbered layers by their names alone.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checks/fidelity/agreement/roles.h"
#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// "model.layers.7.mlp.experts.3.up_proj.weight"
struct LayerTensor {
  std::string name;
  Shape shape;
  std::string pattern;  // What every layer calls it: "mlp.experts.#.up_proj.weight".
  std::string unit;     // "mlp". A layer's own norms are one unit.
  std::optional<std::int64_t> expert;
  const Role* role = nullptr;
  bool is_bias = false;
  // Its unit has a matrix of no known role, so the others may not be what their names suggest.
  bool is_in_foreign_unit = false;
};

// Whether it is T5's table of relative positions, which only the first layer has.
bool IsPositionBias(const LayerTensor& tensor);

using LayerTensors = std::vector<LayerTensor>;

struct Stack {
  std::string prefix;  // "model.layers."
  std::map<std::int64_t, LayerTensors> layers;
  double values = 0;
};

// Those whose names call them layers or blocks. Unless `is_decoded`, the tensors of a quantised
// weight are taken as one, of no known shape.
std::vector<Stack> FindStacks(const Checkpoint& model, bool is_decoded);

}  // namespace ckptest::detail
