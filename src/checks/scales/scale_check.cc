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
  if (data.dtype == DType::kUnknown) BytesOf(tensor);  // Throws, with the reader's reason.
  return data.decoded_from ? HolderOfBlocks(*data.decoded_from) : tensor;
}

ScaleCheck CheckScales(const Checkpoint& checkpoint, const ScaleBounds& bounds) {
  const std::vector<CheckpointEntry>& entries = DataOf(checkpoint).entries;
  const bool only_companions = HoldsOnlyCompanions(DataOf(checkpoint));
  std::vector<bool> behind_view(entries.size());
  std::vector<bool> is_scale(entries.size(), true);  // Offsets and codebooks are not.
  ScaleCheck check;

  const auto plan = [&](std::size_t i) -> std::optional<ScanJob<ScaleFaults>> {
    const Tensor tensor = entries[i].Resolve();
    const Tensor holder = HolderOfBlocks(tensor);
    if (!ScaleFieldsOf(holder.dtype()).empty()) {
      behind_view[i] = holder.dtype() != tensor.dtype();
      return ScanJob<ScaleFaults>{{holder}, ScaleFaults::InBlocks(holder, bounds)};
    }
    const std::optional<Companion> companion =
        only_companions ? AsLoneCompanion(entries[i].name, tensor.dtype())
                        : FindCompanion(checkpoint, entries[i].name, tensor);
    if (!companion) return std::nullopt;
    is_scale[i] = companion->role != CompanionRole::kOther;
    const ScaleBounds own = is_scale[i] ? bounds : ScaleBounds{};
    return ScanJob<ScaleFaults>{{tensor},
                                ScaleFaults::InCompanion(tensor, companion->encoding, own)};
  };
  Scan<ScaleFaults>(entries.size(), plan, [&](std::size_t i, ScaleFaults& faults) {
    ++check.tensors;
    if (is_scale[i]) check.scales += faults.checked();
    if (faults.count() == 0) return;
    check.faulty.push_back({entries[i].name, std::move(faults), behind_view[i]});
  });
  return check;
}

ScaleCheck CheckScales(const Tensor& tensor, const ScaleBounds& bounds) {
  const std::optional<Origin>& origin = DataOf(tensor).origin;
  return CheckScales(MakeCheckpoint({{{origin ? origin->name : "", tensor}}}), bounds);
}

}  // namespace ckptest::detail
