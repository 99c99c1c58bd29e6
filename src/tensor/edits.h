// Checkpoint::With in a loop must not copy every entry each time. So its results keep their entries
// in layers, each under half as long as the one before, and share the long ones. The layers are
// joined when somebody first wants all the entries.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "tensor/data.h"

namespace ckptest::detail {

class EditedEntries {
 public:
  // `base` with `tensor` added or replaced.
  EditedEntries(const std::shared_ptr<const CheckpointData>& base, std::string name, Tensor tensor);

  const CheckpointEntry* Find(std::string_view name) const;
  const CheckpointData& Joined() const;

 private:
  std::vector<std::shared_ptr<const CheckpointData>> layers_;  // The last counts first.
  std::int32_t last_turn_ = 0;
  mutable std::once_flag once_;
  mutable CheckpointData joined_;  // Its artifacts are known from the start.
};

}  // namespace ckptest::detail
