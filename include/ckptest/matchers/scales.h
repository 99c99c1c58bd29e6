// Matchers on the scales of quantised weights. They need no reference, and decode no weights:
//
//   EXPECT_THAT(gguf, ScalesFinite());
//   EXPECT_THAT(fp8.Select("*.experts.*"), ScalesWithin(1e-8, 1.0));
//
// They check every scale field of ggml's block types, and the tensors in which FP8, GPTQ, AWQ,
// compressed-tensors, bitsandbytes, MXFP4, NVFP4 and MLX checkpoints keep their scales. A subject
// with no scales throws UsageError, and one with a tensor of unknown type throws ArtifactError.
#pragma once

#include "ckptest/matchers/types.h"

namespace ckptest {

// Negative, zero and subnormal scales are healthy.
[[nodiscard]] EitherMatcher ScalesFinite();

// Each scale is finite, and either zero or of a magnitude from min_abs to max_abs, both included.
// Throws UsageError unless 0 <= min_abs <= max_abs.
[[nodiscard]] EitherMatcher ScalesWithin(double min_abs, double max_abs);

}  // namespace ckptest
