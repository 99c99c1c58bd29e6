// The ways in which Python pickles an nn.Module, and what its state_dict() is made from.
#pragma once

#include <optional>
#include <vector>

#include "formats/pickle/value.h"
#include "formats/pytorch/children.h"

namespace ckptest::detail {

struct PythonModule {
  pickle::Value attributes = {};  // Its __dict__, unless its class saves something else.
  // What its class adds to state_dict() beside parameters, buffers and submodules.
  std::vector<Child> own_entries = {};
};

std::optional<PythonModule> AsPythonModule(pickle::Value object);

// Whether this is the __dict__ of a module.
bool IsModuleDict(pickle::Value dict);

}  // namespace ckptest::detail
