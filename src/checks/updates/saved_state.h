// Finds an optimizer's state_dict() in a file, and joins its two halves again: a reader lists the
// tensors by their flattened names, and gives the plain values as metadata.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// A group's settings, or a parameter's state. A list's items are "betas.0" and "betas.1".
struct SavedFields {
  std::map<std::string, nlohmann::json, std::less<>> plain;
  std::map<std::string, Tensor, std::less<>> tensors;
};

struct SavedGroup {
  std::vector<std::string> ids;    // The keys of its parameters' states: numbers, or names.
  std::vector<std::string> names;  // One for each id, or none if the file does not name them.
  SavedFields settings;
};

struct SavedState {
  Path path;
  std::vector<SavedGroup> groups;
  std::map<std::string, SavedFields> by_id;  // A parameter that has had no step may be absent.
};

// Throws UsageError if there is no optimizer at `key`, or if a view hides a part of it.
SavedState ReadSavedState(const Checkpoint& run, std::string_view key);

}  // namespace ckptest::detail
