#include "checks/scales/scale_check.h"

#include <algorithm>
#include <optional>

#include "models/schemes/scale_conventions.h"
#include "tensor/data.h"

namespace ckptest::detail {
namespace {

// A selection such as "*.scales" leaves the payloads out, and can only be meant as scales.
bool HoldsOnlyCompanions(const CheckpointData& data) {
  return std::ranges::all_of(data.entries, [](const CheckpointEntry& entry) {
    return AsLoneCompanion(entry.name, DType::kF32).has_value();
  });
}

}  // namespace

Tensor HolderOfBlocks(const Tensor& tensor) {
  const TensorData& data = DataOf(tensor);
  if (data.dtype == DType::kUnknown) RequireReadable(tensor);
  return data.decoded_from ? HolderOfBlocks(*data.decoded_from) : tensor;
}

ScaleChecker::ScaleChecker(const Checkpoint& checkpoint, const ScaleBounds& bounds)
    : checkpoint_(checkpoint),
      bounds_(bounds),
      only_companions_(HoldsOnlyCompanions(DataOf(checkpoint))) {}

void ScaleChecker::Plan(const PassEntry& entry, Jobs& jobs) {
  const Tensor& tensor = entry.tensor();
  const Tensor holder = HolderOfBlocks(tensor);
  const auto add = [&](ScaleFaults empty, bool are_scales) {
    jobs.Add({holder}, std::move(empty),
             [this, &name = entry.name(), are_scales,
              behind_view = holder.dtype() != tensor.dtype()](ScaleFaults& faults) {
               ++findings_.tensors;
               if (are_scales) findings_.scales += faults.checked();
               if (faults.count() > 0)
                 findings_.faulty.push_back({name, std::move(faults), behind_view});
             });
  };
  if (!ScaleFieldsOf(holder.dtype()).empty())
    return add(ScaleFaults::InBlocks(holder, bounds_), true);
  const std::optional<Companion> companion = only_companions_
                                                 ? AsLoneCompanion(entry.name(), tensor.dtype())
                                                 : FindCompanion(checkpoint_, entry.name(), tensor);
  if (!companion) return;
  const bool are_scales =
      companion->role != CompanionRole::kOther;  // Offsets and codebooks are not.
  add(ScaleFaults::InCompanion(tensor, companion->encoding, are_scales ? bounds_ : ScaleBounds()),
      are_scales);
}

}  // namespace ckptest::detail
