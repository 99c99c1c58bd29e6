#include "formats/pytorch/tensor_list.h"

#include <utility>

#include "formats/limits.h"

namespace ckptest::detail {

Origin& TensorList::Add(const SavedTensor& tensor, const Region& where, std::string_view name) {
  if (std::ssize(index_.tensors) >= options_.max_tensors) {
    RequireWithinLimit(index_.artifact.path, "the tensor count so far", index_.tensors.size() + 1,
                       options_, kMaxTensors);
  }
  TensorData data = TensorOf(tensor.array, where, name);
  budget_.Spend(WalkBudget::kPerNumber * std::ssize(data.shape) + std::ssize(data.unsupported));
  if (!tensor.member.empty()) by_member[tensor.member].emplace_back(name);
  index_.tensors.push_back({std::string(name), std::move(data)});
  return index_.tensors.back().origin();
}

SavedTensor UntypedTensor(const Region& bytes, std::string member) {
  return {StoredArray{.type = ElementTypeNamed("uint8"),
                      .shape = {bytes.size()},
                      .storage = bytes,
                      .strides = {1}},
          std::move(member)};
}

}  // namespace ckptest::detail
