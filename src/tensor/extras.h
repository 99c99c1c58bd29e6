// An extra is a tensor that a PyTorch file holds and a state dict would not: a module's plain
// attribute, a non-persistent buffer, a traced constant. It is listed like any other, and compared
// if both sides have it. But a state dict is not wrong to lack it:
//
//   const PairedExtras sides = PairExtras(actual, reference);
//   return Holds(Compare(sides.actual, sides.reference) + UncomparedExtrasText(sides.left_out));
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "tensor/data.h"

namespace ckptest::detail {

bool IsExtra(const TensorData& tensor);
bool IsExtra(const CheckpointEntry& entry);

// Drops the extras that are not `wanted`, and adds their names to `left_out`. If that would leave
// no tensor, it drops none.
Checkpoint DropExtras(const Checkpoint& checkpoint,
                      const std::function<bool(const std::string& name)>& wanted,
                      std::vector<std::string>& left_out);

struct PairedExtras {
  Checkpoint actual;
  Checkpoint reference;
  std::vector<std::string> left_out;
};

// Drops the extras that only one side has, unless both are whole modules in one format: then either
// would have saved them.
PairedExtras PairExtras(const Checkpoint& actual, const Checkpoint& reference);

// " (not compared, since no state dict has it: mask)", or nothing if there are no names.
std::string UncomparedExtrasText(const std::vector<std::string>& names);

}  // namespace ckptest::detail
