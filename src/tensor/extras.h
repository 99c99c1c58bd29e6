// An extra is a tensor that a PyTorch file holds and a state dict would not: a module's plain
// attribute, a non-persistent buffer, a traced constant. It is listed like any other, and compared
// if both sides have it. But a state dict is not wrong to lack it.
#pragma once

#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "tensor/data.h"

namespace ckptest::detail {

bool IsExtra(const TensorData& tensor);
bool IsExtra(const CheckpointEntry& entry);

// If that would leave no tensor, it drops none.
Checkpoint WithoutExtras(const Checkpoint& checkpoint);

// Whether both are whole modules in one format, so that either would have saved the other's extras.
bool SaveSameExtras(const Checkpoint& actual, const Checkpoint& reference);

// " (not compared, since no state dict has it: mask)", or nothing if there are no names.
std::string UncomparedExtrasText(const std::vector<std::string>& names);

}  // namespace ckptest::detail
