// The two things that are wanted from a saved object: its tensors, and its plain values.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "formats/index.h"
#include "formats/pytorch/walk.h"

namespace ckptest::detail {

// Adds the tensors and the plain names to `index`, and says which zip members hold the tensors. A
// container without tensors is one plain name. Every tensor is listed: those that have no place in
// a state dict come last, as extras.
TensorsByMember CollectTensors(const SavedObject& saved, const RootNames& names,
                               const OpenOptions& options, WalkBudget& budget, Index& index);

// Gives "#2" and so on to an extra whose name is taken. Throws ArtifactError if two other tensors
// have one name, or all together are too many times `own_bytes`.
void RequireSoundTensorList(Index& index, std::int64_t own_bytes, const OpenOptions& options);

// Nested as it was saved. A tensor is left out of a dict and is null in a list, and whatever holds
// nothing but tensors is left out likewise: then this gives nullopt.
std::optional<nlohmann::json> PlainValues(const SavedObject& saved, const OpenOptions& options,
                                          WalkBudget& budget);

}  // namespace ckptest::detail
