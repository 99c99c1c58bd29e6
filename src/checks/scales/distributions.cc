#include "checks/scales/distributions.h"

#include <cmath>

#include "checks/scales/check.h"
#include "checks/scales/scale_check.h"
#include "checks/scales/scale_tensor_tally.h"
#include "dtypes/scale_fields.h"
#include "tensor/data.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::map<DType, std::int64_t> BytesOfBlockTypes(const Checkpoint& checkpoint) {
  std::map<DType, std::int64_t> types;
  for (const CheckpointEntry& entry : DataOf(checkpoint).entries) {
    const Tensor holder = HolderOfBlocks(entry.Resolve());
    if (!ScaleFieldsOf(holder.dtype()).empty() && holder.size() > 0) {
      types[holder.dtype()] += BytesOf(holder)->size();
    }
  }
  return types;
}

FieldScales ScanField(const Checkpoint& checkpoint, const ScaleField& field) {
  FieldScales scales = {field.name, ScanScales(checkpoint, field.dtype, field.name)};
  if (scales.stats.nonfinite == scales.stats.scales) return scales;
  for (const int percentile : {0, 1, 5, 25, 50, 75, 95, 99, 100}) {
    scales.percentiles[percentile] = scales.stats.Quantile(percentile / 100.0);
  }
  return scales;
}

std::vector<TypeScales> ScanBlockTypes(const Checkpoint& checkpoint) {
  std::vector<TypeScales> types;
  for (const auto& [dtype, bytes] : BytesOfBlockTypes(checkpoint)) {
    types.push_back({dtype});
    for (const ScaleField& field : ScaleFieldsOf(dtype)) {
      types.back().fields.push_back(ScanField(checkpoint, field));
    }
  }
  return types;
}

// The distributions settle it, unless a fault is to be located or scales lie outside the blocks.
std::optional<Verdict> JudgeDistributions(const Checkpoint& checkpoint,
                                          const ScaleDistributions& found) {
  std::int64_t scales = 0;
  std::int64_t nonfinite = 0;
  for (const TypeScales& type : found.in_blocks) {
    for (const FieldScales& field : type.fields) {
      scales += field.stats.scales;
      nonfinite += field.stats.nonfinite;
    }
  }
  if (nonfinite > 0 || !found.in_tensors.empty()) return Judge(ScalesFiniteCheck(), checkpoint);
  if (scales == 0) return std::nullopt;
  return Holds(Which(Cat("has ", Count(scales, "scale"), ", all finite")));
}

}  // namespace

double FieldScales::At(int percentile) const {
  const auto found = percentiles.find(percentile);
  return found == percentiles.end() ? std::nan("") : found->second;
}

ScaleDistributions DistributionsOfScales(const Checkpoint& checkpoint) {
  ScaleDistributions found = {ScanBlockTypes(checkpoint), ScanScaleTensors(checkpoint)};
  found.verdict = JudgeDistributions(checkpoint, found);
  return found;
}

std::int64_t BytesForDistributions(const Checkpoint& checkpoint) {
  std::int64_t total = 0;
  for (const auto& [dtype, bytes] : BytesOfBlockTypes(checkpoint)) {
    total += bytes * std::ssize(ScaleFieldsOf(dtype));
  }
  return total;
}

}  // namespace ckptest::detail
