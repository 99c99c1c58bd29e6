// What a strict load needs to know of a module. With it, only bridge.cc includes libtorch.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ckptest/tensor.h"

namespace ckptest::detail {

// A parameter or buffer, under one of its names.
struct Slot {
  std::string name;
  DType dtype = DType::kUnknown;
  Shape shape = {};
  // The index of the first slot with the same memory: its own, unless it is tied to an earlier one.
  std::size_t owner = 0;
  // Its axes from the slowest in memory to the fastest, since a tie may be to a transpose.
  std::vector<int> memory_order = {};
};

struct ModuleSchema {
  std::string name;
  std::vector<Slot> slots;
};

}  // namespace ckptest::detail
