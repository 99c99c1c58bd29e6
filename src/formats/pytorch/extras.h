// Lists what a saved object holds outside its state dict, so that nothing in a file goes unlisted.
#pragma once

#include <span>

#include "formats/pytorch/tensor_list.h"
#include "formats/pytorch/walk.h"

namespace ckptest::detail {

// Adds, as extras, each tensor whose values are not all in the `listed` ones, whatever was saved
// into a byte string, and each storage that the pickle does not refer to.
void AddExtras(const SavedObject& saved, const RootNames& names,
               std::span<const pickle::Value> listed, TensorList& list);

}  // namespace ckptest::detail
