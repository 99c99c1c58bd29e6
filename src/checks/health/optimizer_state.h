// Tells an optimizer's state from weights by where it lies, whatever the optimizer calls it.
// PyTorch keeps it under "state", beside "param_groups", by the number or the name of each
// parameter:
//
//   state.3.sum    optimizer_states.0.state.3.row_var    opt.state.layers.0.weight.acc_delta
#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

class OptimizerStates {
 public:
  explicit OptimizerStates(const Checkpoint& checkpoint);

  // `tensor` is checkpoint.at(name). The name that its file gives it counts too.
  bool Contain(std::string_view name, const Tensor& tensor) const;

 private:
  bool ContainName(std::string_view name) const;

  std::set<std::string, std::less<>> optimizers_;  // What comes before each "param_groups".
};

}  // namespace ckptest::detail
