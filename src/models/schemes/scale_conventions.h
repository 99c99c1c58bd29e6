// Outside GGUF, a quantised weight (the payload) keeps its scales in tensors beside it (its
// companions), and only their names and dtypes say so. The schemes know their conventions:
//
//   FindCompanion(model, "up.weight_scale", tensor)     // The scales of "up.weight".
//   ScaleNamesOf("up.qweight", DType::kI32)             // {"up.scales"}
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

enum class CompanionRole {
  kScale,       // The payload means nothing without it.
  kExtraScale,  // A second level of scales, or those of the activations.
  kOther,       // Offsets and codebooks: they must be finite, but may have any size.
};

struct Companion {
  CompanionRole role;
  DType encoding;       // How to read it: its own dtype, or the F8 type that U8 bytes stand for.
  std::string payload;  // Empty if the checkpoint does not have it.
};

// What `tensor`, which is checkpoint.at(name), accompanies. A name that a plain parameter might
// have too, such as "scales", counts only beside a payload. Reads nothing.
std::optional<Companion> FindCompanion(const Checkpoint& checkpoint, std::string_view name,
                                       const Tensor& tensor);

// The same for a tensor that was picked out as a scale, so that no payload is expected.
std::optional<Companion> AsLoneCompanion(std::string_view name, DType dtype);

// The payload among `sorted_names` that `name` would accompany, going by names alone, or else
// `name` itself.
std::string PayloadOrOwnName(const std::vector<std::string>& sorted_names, const std::string& name);

// Whether its name and dtype, or a companion beside it, show a tensor to be a payload.
bool IsPayload(const Checkpoint& checkpoint, std::string_view name, DType dtype);

// If a tensor of this name and dtype may be a payload, the names that its companion of
// CompanionRole::kScale has under each convention that fits; a sound checkpoint has one of them, or
// is not scaled at all. Otherwise empty.
std::vector<std::string> ScaleNamesOf(std::string_view name, DType dtype);

}  // namespace ckptest::detail
