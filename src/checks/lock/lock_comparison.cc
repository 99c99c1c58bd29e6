#include "checks/lock/lock_comparison.h"

#include <utility>

#include "ckptest/digest.h"
#include "dtypes/dtype_table.h"
#include "measure/tensor_digests.h"
#include "tensor/data.h"
#include "tensor/scan.h"

namespace ckptest::detail {

LockPairing PairWithLock(const Checkpoint& actual, const Lock& lock) {
  const LockData& data = DataOf(lock);
  LockPairing pairing;
  for (const CheckpointEntry& entry : DataOf(actual).entries) {
    if (const LockedTensor* locked = data.Find(entry.name)) {
      const Tensor tensor = entry.Resolve();
      pairing.pairs.push_back({entry.name, locked, tensor.dtype(), tensor.shape()});
    } else {
      pairing.unexpected.push_back(entry.name);
    }
  }
  for (const std::string& name : data.names) {
    if (!actual.contains(name)) pairing.missing.push_back(name);
  }
  return pairing;
}

std::vector<LockedPair> ChangedSinceLock(const Checkpoint& actual,
                                         std::span<const LockedPair> pairs) {
  const std::vector<std::string> digests =
      Sha256OfEach(pairs.size(), [&](std::size_t i) { return actual.at(pairs[i].name); });
  std::vector<LockedPair> changed;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const LockedTensor& locked = *pairs[i].locked;
    if (pairs[i].dtype != locked.dtype || digests[i] != locked.sha256) changed.push_back(pairs[i]);
  }
  return changed;
}

Sketch SketchOf(const Tensor& tensor) {
  return ScanOne({tensor}, SketchSums(tensor.dtype())).sketch();
}

std::vector<PairSums> EstimateAgainstLock(const Checkpoint& actual,
                                          std::span<const LockedPair> pairs) {
  std::vector<PairSums> estimates(pairs.size());
  Scan<SketchSums>(
      pairs.size(),
      [&](std::size_t i) {
        const Tensor tensor = actual.at(pairs[i].name);
        estimates[i].count = tensor.size();
        return ScanJob<SketchSums>{{tensor}, SketchSums(tensor.dtype())};
      },
      [&](std::size_t i, SketchSums& total) {
        estimates[i].Merge(EstimatePair(total.sketch(), pairs[i].locked->sketch));
      });
  return estimates;
}

std::optional<PairSums> MeasureAgainstDigest(const Tensor& actual, const LockedTensor& locked) {
  const bool same_dtype = actual.dtype() == locked.dtype;
  if (!same_dtype && Info(locked.dtype).kind != DTypeKind::kFloat) return std::nullopt;
  const Tensor candidate = same_dtype ? actual : actual.Cast(locked.dtype);
  if (Sha256(candidate) != locked.sha256) return std::nullopt;
  return MeasurePair(actual, candidate);
}

}  // namespace ckptest::detail
