// Holding a GGUF file against the Hugging Face model that it was converted from:
//
//   EXPECT_THAT(InHuggingFaceLayout(gguf), CheckpointNear(source, {.relerr = 0.1}));
#pragma once

#include "ckptest/checkpoint.h"

namespace ckptest {

// A lazy view that undoes what llama.cpp's converter does: its names, its permutation of the q and
// k rows, its transposes and its stacking of experts. Tables that the converter computes, such as
// rope_freqs.weight, are left out. A tensor with any other name stays as it is, so that a
// comparison reports it. A transposed quantised matrix becomes F32; all others keep their dtypes.
//
// The file's metadata gives the architecture: llama, qwen2, qwen3 or gpt2. Throws ArtifactError for
// any other, and UsageError for a checkpoint that is not a GGUF file or a view of one.
Checkpoint InHuggingFaceLayout(const Checkpoint& gguf);

}  // namespace ckptest
