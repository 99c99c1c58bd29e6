#include "checks/scales/scale_check.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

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

std::vector<ScaleHolder> ScaleHoldersOf(const Checkpoint& checkpoint, const std::string& name,
                                        const Tensor& tensor) {
  const Tensor holder = HolderOfBlocks(tensor);
  std::vector<ScaleHolder> holders;
  if (const std::optional<Checkpoint>& stored = DataOf(holder).with_companions) {
    for (const CheckpointEntry& entry : DataOf(*stored).entries) {
      std::ranges::move(ScaleHoldersOf(*stored, entry.name, entry.Resolve()),
                        std::back_inserter(holders));
    }
  } else if (!ScaleFieldsOf(holder.dtype()).empty()) {
    holders.push_back({name, holder});
  } else if (std::optional<Companion> companion = FindCompanion(checkpoint, name, tensor)) {
    holders.push_back({name, tensor, std::move(companion)});
  }
  return holders;
}

ScaleChecker::ScaleChecker(const Checkpoint& checkpoint, const ScaleBounds& bounds)
    : checkpoint_(checkpoint),
      bounds_(bounds),
      only_companions_(HoldsOnlyCompanions(DataOf(checkpoint))) {}

void ScaleChecker::Plan(const PassEntry& entry, Jobs& jobs) {
  const Tensor& tensor = entry.tensor();
  std::vector<ScaleHolder> holders = ScaleHoldersOf(checkpoint_, entry.name(), tensor);
  if (holders.empty() && only_companions_) {
    if (auto lone = AsLoneCompanion(entry.name(), tensor.dtype()))
      holders = {{entry.name(), tensor, lone}};
  }
  for (ScaleHolder& holder : holders) {
    const bool behind_view = !holder.companion && holder.tensor.dtype() != tensor.dtype();
    Plan(std::move(holder), behind_view, jobs);
  }
}

void ScaleChecker::Plan(ScaleHolder holder, bool behind_view, Jobs& jobs) {
  // Offsets and codebooks are not.
  const bool are_scales = !holder.companion || holder.companion->role != CompanionRole::kOther;
  const ScaleBounds bounds = are_scales ? bounds_ : ScaleBounds();
  jobs.Add({holder.tensor},
           holder.companion
               ? ScaleFaults::InCompanion(holder.tensor, holder.companion->encoding, bounds)
               : ScaleFaults::InBlocks(holder.tensor, bounds),
           [this, name = std::move(holder.name), are_scales, behind_view](ScaleFaults& faults) {
             ++findings_.tensors;
             if (are_scales) findings_.scales += faults.checked();
             if (faults.count() > 0)
               findings_.faulty.push_back({name, std::move(faults), behind_view});
           });
}

}  // namespace ckptest::detail
