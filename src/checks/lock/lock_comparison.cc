#include "checks/lock/lock_comparison.h"

#include <utility>

#include "ckptest/digest.h"
#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "tensor/scan.h"

namespace ckptest::detail {

Sketch SketchOf(const Tensor& tensor) {
  return ScanOne({tensor}, SketchSums(tensor.dtype())).sketch();
}

PairSums EstimateOf(const Sketch& sketch, std::int64_t size, const LockedTensor& locked) {
  PairSums sums;
  sums.count = size;
  sums.Merge(EstimatePair(sketch, locked.sketch()));
  return sums;
}

std::vector<PairSums> EstimateAgainstLock(const Checkpoint& actual,
                                          std::span<const LockedPair> pairs) {
  std::vector<PairSums> estimates(pairs.size());
  RunJobs(pairs.size(), [&](std::size_t i, Jobs& jobs) {
    const Tensor tensor = actual.at(pairs[i].name);
    jobs.Add({tensor}, SketchSums(tensor.dtype()),
             [&, i, size = tensor.size()](const SketchSums& sums) {
               estimates[i] = EstimateOf(sums.sketch(), size, *pairs[i].locked);
             });
  });
  return estimates;
}

std::optional<PairSums> MeasureCastAgainstDigest(const Tensor& actual, const LockedTensor& locked) {
  if (actual.dtype() == locked.dtype || Info(locked.dtype).kind != DTypeKind::kFloat)
    return std::nullopt;
  const Tensor candidate = actual.Cast(locked.dtype);
  if (Sha256(candidate) != locked.sha256) return std::nullopt;
  return MeasurePair(actual, candidate);
}

}  // namespace ckptest::detail
