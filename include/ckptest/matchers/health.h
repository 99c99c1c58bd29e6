// A check for weights that have no reference:
//
//   EXPECT_THAT(Checkpoint::Open("run/step-1000"), AllOf(IsIntact(), LooksHealthy()));
#pragma once

#include "ckptest/matchers/types.h"

namespace ckptest {

// Holds unless the checkpoint shows one of these:
//
// - a non-finite value or scale;
// - a matrix or an expert that is all zero, or a long run of zeros in a dense tensor;
// - a burst of absurd values;
// - two distinct matrices or experts with the same bytes;
// - a quantised weight without the scale that its siblings have.
//
// Masks, padding rows, zero biases, pruning, outliers and tied embeddings are normal. Leave other
// oddities out with Except. Throws UsageError for a checkpoint with no values.
[[nodiscard]] CheckpointMatcher LooksHealthy();

}  // namespace ckptest
