// What a Lock holds.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checks/lock/sketch.h"
#include "ckptest/lock.h"
#include "io/spill.h"
#include "tensor/name_views.h"

namespace ckptest::detail {

struct LockedTensor {
  DType dtype = DType::kUnknown;
  Shape shape;
  std::string sha256;
  // A sketch is most of an entry, and few checks want it. Null if the lock has none.
  std::shared_ptr<const Spill> sketches = {};
  std::size_t sketch_number = 0;

  void KeepSketch(const Sketch& sketch, const std::shared_ptr<Spill>& spill);
  Sketch sketch() const;
};

struct LockData {
  std::vector<std::string> names;                            // Sorted, unique, and at least one.
  std::vector<std::shared_ptr<const LockedTensor>> tensors;  // One for each name.
  std::optional<std::filesystem::path> path;                 // If it was opened.
  std::vector<std::filesystem::path> weights;  // If it was made: the files that were read.

  bool has_sketches() const { return tensors[0]->sketches != nullptr; }
  const LockedTensor* Find(std::string_view name) const;
};

// Throws UsageError for a default-constructed lock.
const LockData& DataOf(const Lock& lock);

Lock MakeLock(LockData data);
Lock ViewOf(const Lock& lock, Picks picks);

// A short name for a lock in a description: its path, or its size.
std::string LockText(const Lock& lock);

}  // namespace ckptest::detail
