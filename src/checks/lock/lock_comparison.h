// Measuring tensors against their locks, by digests or by sketches.
#pragma once

#include <cstdint>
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
  bool HasLockedBytes(const std::string& sha256) const {
    return dtype == locked->dtype && sha256 == locked->sha256;
  }
};

Sketch SketchOf(const Tensor& tensor);

// EstimatePair for a tensor of `size` values.
PairSums EstimateOf(const Sketch& sketch, std::int64_t size, const LockedTensor& locked);

// Reads the tensors, and gives EstimateOf for each pair.
std::vector<PairSums> EstimateAgainstLock(const Checkpoint& actual,
                                          std::span<const LockedPair> pairs);

// The true sums, if `actual` has another dtype and its cast to the locked one has the locked
// digest.
std::optional<PairSums> MeasureCastAgainstDigest(const Tensor& actual, const LockedTensor& locked);

}  // namespace ckptest::detail
