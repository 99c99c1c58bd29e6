// Matchers that judge an optimizer's step rather than the weights, beside which any step is small:
//
//   const Checkpoint update = ReferenceUpdate(AdamW{.lr = 1e-4}, before, gradients);
//   EXPECT_THAT(after, UpdateMatchesReference(before, update, {.relerr = 1e-3}));
//
// Checkpoints whose names or shapes differ, or that have no values, throw UsageError.
#pragma once

#include <map>

#include "ckptest/matchers/types.h"
#include "ckptest/optimizers.h"
#include "ckptest/tolerance.h"

namespace ckptest {

// The subject is the checkpoint after the step: (subject - before) is held against the update.
// `tolerance_for` is given the subject's tensor as it is stored.
[[nodiscard]] CheckpointMatcher UpdateMatchesReference(Checkpoint before,
                                                       Checkpoint reference_update,
                                                       Tolerance tolerance);
[[nodiscard]] CheckpointMatcher UpdateMatchesReference(Checkpoint before,
                                                       Checkpoint reference_update,
                                                       ToleranceFor tolerance_for);

// The subject maps each learning rate to the checkpoint after one step from `before`. For each run,
// |after - before| / rate must be within `max_relative_change` of that of the smallest rate. A run
// that did not move, or is not finite, fails. Throws UsageError for fewer than two runs, or a rate
// that is not positive and finite.
[[nodiscard]] ::testing::Matcher<const std::map<double, Checkpoint>&> UpdateScalesLinearly(
    Checkpoint before, double max_relative_change);

// See StableRank. A matrix that is all zero or not finite has none, and fails.
[[nodiscard]] TensorMatcher HasStableRank(::testing::Matcher<double> matcher);

}  // namespace ckptest
