// One pass over a checkpoint, in which any number of measurements can take part:
//
//   ScanCheckpoint(checkpoint, [&](const PassEntry& entry, Jobs& jobs) {
//     digests.Plan(entry, jobs);
//     statistics.Plan(entry, jobs);
//   });
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "ckptest/checkpoint.h"
#include "tensor/data.h"
#include "tensor/scan.h"

namespace ckptest::detail {

// The tensor whose turn it is.
class PassEntry {
 public:
  PassEntry(const CheckpointEntry& entry, std::size_t index) : entry_(entry), index_(index) {}

  std::size_t index() const { return index_; }             // In name order.
  const std::string& name() const { return entry_.name; }  // Lasts as long as the checkpoint.

  // One that is made on demand is made once, and only if somebody asks.
  const Tensor& tensor() const { return made_ ? *made_ : made_.emplace(entry_.Resolve()); }

 private:
  const CheckpointEntry& entry_;
  std::size_t index_;
  mutable std::optional<Tensor> made_;
};

inline void ScanCheckpoint(const Checkpoint& checkpoint,
                           const std::function<void(const PassEntry&, Jobs&)>& plan) {
  const std::vector<CheckpointEntry>& entries = DataOf(checkpoint).entries;
  RunJobs(entries.size(), [&](std::size_t i, Jobs& jobs) { plan({entries[i], i}, jobs); });
}

}  // namespace ckptest::detail
