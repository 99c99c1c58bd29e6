// Matchers that hold weights against a reference:
//
//   EXPECT_THAT(quantised, CheckpointNear(source, {.relerr = 0.1, .cos = 0.995}));
//   EXPECT_THAT(tuned.Select("vision.*"), IdenticalTo(base.Select("vision.*")));
//
// Names and shapes must agree exactly. Where they should not, say so with Select, Except or
// SharedWith. Checkpoints with no name in common, or no tensors, throw UsageError. No tolerance
// applies to a quantisation scheme's packed codes, which must be equal: compare Dequantized views.
#pragma once

#include "ckptest/matchers/types.h"
#include "ckptest/tolerance.h"

namespace ckptest {

[[nodiscard]] TensorMatcher TensorNear(Tensor reference, Tolerance tolerance);
[[nodiscard]] TensorMatcher TensorNear(Tensor reference, ToleranceFor tolerance_for);
// Throws UsageError for a pair that looks swapped, such as (0.999, 0.001).
[[nodiscard]] TensorMatcher TensorNear(Tensor reference, double relerr, double cos);

// Judges each value by itself, as torch.testing.assert_close does. Dtypes may differ.
[[nodiscard]] TensorMatcher TensorClose(Tensor reference, Closeness closeness = {});

[[nodiscard]] CheckpointMatcher CheckpointNear(Checkpoint reference, Tolerance tolerance);
[[nodiscard]] CheckpointMatcher CheckpointNear(Checkpoint reference, ToleranceFor tolerance_for);

// The same dtypes and bytes. Metadata and the file format do not count.
[[nodiscard]] CheckpointMatcher IdenticalTo(Checkpoint reference);
[[nodiscard]] TensorMatcher IdenticalTo(Tensor reference);

// Each tensor is identical or cast-equal (see Relation).
[[nodiscard]] CheckpointMatcher CastEqualTo(Checkpoint reference);
[[nodiscard]] TensorMatcher CastEqualTo(Tensor reference);

// Every tensor moved. A cast is no move, and neither is a trip through BF16 or F16 and back, or a
// change to a non-finite value.
[[nodiscard]] CheckpointMatcher ChangedFrom(Checkpoint reference);
[[nodiscard]] TensorMatcher ChangedFrom(Tensor reference);

}  // namespace ckptest
