// Which unexpected tensor is which missing one, where their shapes and names leave no doubt.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/tensor.h"

namespace ckptest::detail {

struct NamedShape {
  std::string name;
  Shape shape;
};

// One change to a run of a name's dotted parts, such as "rnn" to "mixer". One side may be empty.
struct Rename {
  std::string from;
  std::string to;
  std::size_t count = 0;  // How many tensors it pairs.
  std::string example_from;
  std::string example_to;
};

// Tensors of one shape and with the same numbers in their names are paired if all of them pair off,
// each with its single nearest name. A number changes only for a tensor like no other of the model.
// The renames that pair the most come first.
std::vector<Rename> FindRenames(std::span<const NamedShape> unexpected,
                                std::span<const NamedShape> missing,
                                std::span<const NamedShape> shared);

// The length of the whole dotted parts with which both names end: 7 for "a.fc.bias" and
// "b.fc.bias".
std::size_t SharedTrailingParts(std::string_view left, std::string_view right);

}  // namespace ckptest::detail
