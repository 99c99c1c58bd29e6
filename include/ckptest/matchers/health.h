// A check for weights that have no reference:
//
//   EXPECT_THAT(Checkpoint::Open("run/step-1000"), AllOf(IsIntact(), LooksHealthy()));
#pragma once

#include "ckptest/matchers/types.h"

namespace ckptest {

// Holds unless the checkpoint shows one of these:
//
// - a non-finite value or scale, or a negative variance;
// - a matrix or an expert that is all zero, or a long run of zeros in a dense tensor;
// - a burst of absurd values, or a parameter that holds uninitialised memory;
// - a tensor unlike its namesakes in other layers and experts: a norm that is zero, or a matrix
//   that is 256 times larger or smaller;
// - two distinct matrices or experts with the same bytes;
// - a weight of shape [0], as ZeRO-3 saves it without a gather;
// - a quantised weight without the scale that its siblings have;
// - a scale of a whole tensor or expert that is zero or subnormal, or scales that all are.
//
// Masks, padding rows, zero biases, pruning, outliers and tied embeddings are normal. So are an
// optimizer's state, importance matrices, and the adapters, projections and norms that start at
// zero. Leave other oddities out with Except. docs/reference/health.md gives every rule.
//
// Throws UsageError if every tensor is empty and none of them is a weight.
[[nodiscard]] CheckpointMatcher LooksHealthy();

}  // namespace ckptest
