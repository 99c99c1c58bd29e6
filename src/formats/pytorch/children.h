// What counts as being inside what: the rules by which Python's objects become a tree.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/pytorch/saved_object.h"
#include "formats/pytorch/walk_budget.h"

namespace ckptest::detail {

enum class ChildRole {
  kEntry,
  kSubmodule,     // Even if it has no tensors, it is no plain value.
  kTensorsOnly,   // Its plain values are machinery, but its tensors must not be lost.
  kMetadataOnly,  // A module's setting, which is no part of its state dict.
  kScalarTensor,  // A number that state_dict() turns into a tensor.
};

struct Child {
  pickle::Value key;
  pickle::Value value;
  ChildRole role = ChildRole::kEntry;
};

struct Children {
  std::span<const pickle::Value> items = {};    // Keyed by their positions.
  std::span<const pickle::Value> entries = {};  // Keys and values in turn.
  std::vector<Child> others = {};
  bool is_array = false;
  bool is_module = false;
  // A state dict's `_metadata`: the version of the module at each path.
  std::unordered_map<std::string_view, std::int64_t> module_versions = {};

  std::size_t size() const { return items.size() + entries.size() / 2 + others.size(); }
  Child operator[](std::size_t position) const;
};

// A number, text, a class, or an object that stands for one of those, such as a path.
bool IsPlainValue(pickle::Value value);
bool IsPathObject(pickle::Value value);

// Of an object: a set, an enum, a torch.Size, a TorchScript list.
bool OnlyWrapsItsArgument(pickle::Value value);
// Looks through those.
pickle::Value Unwrapped(pickle::Value value, WalkBudget& budget);

// Of an unwrapped value that is not plain. A tensor has none, unless it wraps others.
Children ChildrenOf(const SavedObject& saved, pickle::Value value, WalkBudget& budget);

// Appends a key as Python's str() would give it, or else "#<position>".
void AppendKey(const SavedObject& saved, pickle::Value key, std::size_t position,
               WalkBudget& budget, std::string& out);

}  // namespace ckptest::detail
