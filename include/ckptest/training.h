// The next step of a real training run, from what it saved. Target: ckptest::core.
//
//   const Checkpoint run = Checkpoint::Open("step-100.pt"), before = run.Under("model.");
//   const Checkpoint grads = ClipByNorm(Checkpoint::Open("gradients.pt"), 1.0);
//   const Checkpoint update = ReferenceUpdate(SavedOptimizer::From(run, "optimizer"), before,
//   grads); EXPECT_THAT(after, UpdateMatchesReference(before, update, {.relerr = 1e-3}));
//
// No other header includes this one, since a program may have a Muon of its own.
#pragma once

#include <concepts>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/optimizers.h"

namespace ckptest {

// As torch.optim.Muon, except that there is no decay unless it is asked for, and that it iterates
// in double. PyTorch iterates in BF16, so its sound steps have a relerr of 0.01 to 0.13 from these.
struct Muon {
  double lr = std::numeric_limits<double>::quiet_NaN();  // Must be given.
  double momentum = 0.95;
  bool nesterov = true;
  double weight_decay = 0;  // Decoupled, as AdamW's is.
  int ns_steps = 5;
  bool match_rms_adamw = false;  // PyTorch's adjust_lr_fn.
};

namespace detail {
struct SavedOptimizerData;
Checkpoint MuonUpdate(const Muon& muon, const Checkpoint& params, const Checkpoint& grads,
                      std::optional<Checkpoint> momentum_buffer);
}  // namespace detail

// With no buffer, the first step. Every parameter must be a matrix, and one at a time is held in
// memory. It is a template so that a braced list in its place still means Sgd or AdamW.
template <std::same_as<Muon> M>
Checkpoint ReferenceUpdate(const M& muon, const Checkpoint& params, const Checkpoint& grads,
                           std::optional<Checkpoint> momentum_buffer = {}) {
  return detail::MuonUpdate(muon, params, grads, std::move(momentum_buffer));
}

// An optimizer's state_dict() as torch.save or DCP stored it: its groups, their settings, and each
// parameter's state. Immutable, and cheap to copy.
class SavedOptimizer {
 public:
  // `run` is the file as it was opened, and `key` leads to the optimizer within it ("optimizer"),
  // or is empty. `names` lists the parameters group by group, and is needed only if the file does
  // not name them.
  //
  // Adam, AdamW, SGD and Muon are known. Any other optimizer, a setting that is not followed, or
  // parameters that cannot be named throw Error, which says what is needed.
  static SavedOptimizer From(const Checkpoint& run, std::string_view key = {},
                             std::vector<std::string> names = {});

 private:
  friend Checkpoint ReferenceUpdate(const SavedOptimizer&, const Checkpoint&, const Checkpoint&);

  SavedOptimizer() = default;

  std::shared_ptr<const detail::SavedOptimizerData> data_;
};

// The next step, for the parameters that the optimizer has. `params` and `grads` may hold others
// too. A parameter with no gradient and no state, where others have a state, is taken to be frozen.
Checkpoint ReferenceUpdate(const SavedOptimizer& optimizer, const Checkpoint& params,
                           const Checkpoint& grads);

// As torch.nn.utils.clip_grad_norm_: all gradients are taken as one vector, and scaled down if it
// is longer than `max_norm`. It reads them now. If one is not finite, every result is NaN.
Checkpoint ClipByNorm(const Checkpoint& grads, double max_norm);

}  // namespace ckptest
