// Understands the calls with which a pickle would rebuild a tensor, without making them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/pytorch/saved_object.h"

namespace ckptest::detail {

// A tensor of any kind, a NumPy array, or a bare storage.
bool IsSavedTensor(pickle::Value value);

struct SavedTensor {
  StoredArray array;                  // Checked.
  std::string member = {};            // The zip member that holds its bytes.
  std::string_view storage_key = {};  // Empty if it has no storage.
};

// Throws ArtifactError, about tensor `name`, if it is malformed or runs past its storage. A number
// gives what torch.tensor() would make of it.
SavedTensor RebuildTensor(const SavedObject& saved, pickle::Value value, std::string_view name,
                          const OpenOptions& options);

// How much of the pickle RebuildTensor will read for it.
std::int64_t InlineDataCost(pickle::Value value);

// A subclass such as DTensor has no values of its own: they are in these attributes. None for
// others.
pickle::Value AttributesOfWrapper(pickle::Value value);

// Whatever was saved with a tensor and is no part of its values: attributes, hooks. The parts of a
// tensor that cannot be read, such as a sparse one's indices, count as its values.
std::vector<pickle::Value> AttachmentsOfTensor(pickle::Value value);

// Of a global such as torch.bfloat16.
ElementType TorchElementType(pickle::Value dtype);

}  // namespace ckptest::detail
