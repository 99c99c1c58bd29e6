// For whoever ports a model: finds the first layer that diverges, and judges logits as the
// distributions that they stand for. Target: ckptest::matchers.
//
//   Trace trace;
//   trace.Record("layers.0", Tensor::From({tokens, width}, hidden));  // And so on, as it runs.
//   EXPECT_THAT(trace.checkpoint(), TraceNear(Checkpoint::Open("golden.pt"), {.relerr = 1e-5}));
//   EXPECT_THAT(logits, LogitsNear(golden_logits, {.max_kl = 1e-6}));
//
// No other header includes this one, since a program may have a Trace of its own.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "ckptest/checkpoint.h"
#include "ckptest/matchers/types.h"
#include "ckptest/options.h"
#include "ckptest/tolerance.h"

namespace ckptest {

// Collects activations in the order in which they are computed. It is safe to record from several
// threads. A copy has what was recorded so far, and goes on by itself.
class Trace {
 public:
  Trace() = default;
  Trace(const Trace& other);
  Trace& operator=(const Trace& other);

  // Copies the values now, since engines reuse their buffers. A name used twice throws UsageError.
  void Record(std::string name, const Tensor& value);

  // What was recorded so far. Its stored_names() are in the order of recording.
  Checkpoint checkpoint() const;

 private:
  using Records = std::map<std::string, std::pair<std::size_t, Tensor>>;  // Each with its turn.

  Records Snapshot() const;

  mutable std::mutex mutex_;
  Records records_;
};

// CheckpointNear for activations. A failure leads with the first tensor that diverges, and the last
// that did not: in the subject's order if it is a Trace, and otherwise in the reference's.
//
// One measurement spans a tensor, unless `over` says otherwise. Masks are left out of it: places
// where both sides have the same infinity or huge value, or each has the lowest value of a type.
[[nodiscard]] CheckpointMatcher TraceNear(Checkpoint reference, Tolerance tolerance);
[[nodiscard]] CheckpointMatcher TraceNear(Checkpoint reference, ToleranceFor tolerance_for);

// Of the softmax along the last axis, so that no offset counts. kl is KL(reference || actual), in
// nats. -inf is a mask. If a row has NaN or +inf, or is all masked, both kls are infinite and top1
// is NaN.
struct LogitsDistance {
  double kl = 0;      // The mean over rows.
  double max_kl = 0;  // The worst row.
  double top1 = 1;    // The share of rows whose largest logit is at the same place.
};

// Reads each side once, in constant memory. Throws UsageError unless the two have one shape, are
// real, and have at least one row of two values or more.
LogitsDistance CompareLogits(const Tensor& actual, const Tensor& reference);

// Every bound that is given must hold, and at least one must be given.
struct LogitsTolerance {
  NameTheFields _ = {};
  std::optional<double> kl = {};      // At most.
  std::optional<double> max_kl = {};  // At most.
  std::optional<double> top1 = {};    // At least.
};

// A failure names the worst rows, and the likeliest tokens of each on both sides.
[[nodiscard]] TensorMatcher LogitsNear(Tensor reference, LogitsTolerance tolerance);

}  // namespace ckptest
