// Holding a checkpoint against a lock: names and shapes first, then digests or sketches.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checks/lock/lock_data.h"
#include "ckptest/checkpoint.h"
#include "ckptest/tolerance.h"

namespace ckptest::detail {

// A name that both sides have.
struct LockedPair {
  std::string name;
  const LockedTensor* locked = nullptr;  // Lives as long as the lock.
  DType dtype = DType::kUnknown;         // These two are the checkpoint's.
  Shape shape;

  bool same_shape() const { return shape == locked->shape; }
};

struct LockPairing {
  std::vector<LockedPair> pairs;
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
};

// Reads no values.
LockPairing PairWithLock(const Checkpoint& actual, const Lock& lock);

// The pairs whose dtype or bytes differ. All must have the same shape as their lock.
std::vector<LockedPair> ChangedSinceLock(const Checkpoint& actual,
                                         std::span<const LockedPair> pairs);

Sketch SketchOf(const Tensor& tensor);

// EstimatePair for each pair.
std::vector<PairSums> EstimateAgainstLock(const Checkpoint& actual,
                                          std::span<const LockedPair> pairs);

// The true sums, if `actual` or its cast to the locked dtype has the locked digest.
std::optional<PairSums> MeasureAgainstDigest(const Tensor& actual, const LockedTensor& locked);

}  // namespace ckptest::detail
