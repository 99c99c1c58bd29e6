// What an optimizer's step should be. An update is the change in the parameters, after - before:
//
//   const Checkpoint update = ReferenceUpdate(AdamW{.lr = 1e-4}, before, gradients);
//   EXPECT_THAT(after, UpdateMatchesReference(before, update, {.relerr = 1e-3}));
//
// Updates are lazy and in double. Operands whose names or shapes differ throw UsageError, and so do
// hyper-parameters that torch.optim would refuse.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "ckptest/checkpoint.h"

namespace ckptest {

// As torch.optim.AdamW, except that there is no decay unless it is asked for.
struct AdamW {
  double lr = std::numeric_limits<double>::quiet_NaN();  // Must be given.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;  // Decoupled: it adds -lr * weight_decay * parameter to the update.
};

// The optimizer's state before the step.
struct AdamState {
  std::int64_t step = 0;  // How many steps have been taken.
  Checkpoint exp_avg;
  Checkpoint exp_avg_sq;
};

// With no state, the first step.
Checkpoint ReferenceUpdate(const AdamW& adamw, const Checkpoint& params, const Checkpoint& grads,
                           std::optional<AdamState> state = {});

// As torch.optim.SGD.
struct Sgd {
  double lr = std::numeric_limits<double>::quiet_NaN();  // Must be given.
  double momentum = 0;
  double weight_decay = 0;  // It adds weight_decay * parameter to the gradient.
  bool nesterov = false;
  double dampening = 0;
};

// With no buffer, the first step.
Checkpoint ReferenceUpdate(const Sgd& sgd, const Checkpoint& params, const Checkpoint& grads,
                           std::optional<Checkpoint> momentum_buffer = {});

// Gets the gradient out of a trainer that does not save it. Take a first Adam step with no decay
// and with eps far above every gradient; this inverts its update, u = -lr * g / (|g| + eps). Where
// |u| is lr or more, which no such step gives, the result is NaN.
Checkpoint RecoverGradient(const Checkpoint& update, double lr, double eps);

// The squared Frobenius norm over the squared spectral norm: from 1 for an outer product, up to the
// shorter side for an orthogonal matrix. It is within 1e-6 (relative) of what an SVD gives. With a
// shorter side of n, it holds at most 256 MiB or 8 n^2 bytes, whichever is more, and a little.
//
// Throws UsageError unless `matrix` is real, has two axes, is finite and is not all zero.
double StableRank(const Tensor& matrix);

}  // namespace ckptest
