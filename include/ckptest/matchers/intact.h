// Finds the damage that loaders let through, with no reference:
//
//   EXPECT_THAT(Checkpoint::Open("release/"), IsIntact());
#pragma once

#include "ckptest/matchers/types.h"

namespace ckptest {

// Every stored CRC holds, and the index, the shards and the directory agree: no stray shard, no
// tensor missing from the index, no wrong total_size. It judges the whole of the files behind a
// view, and throws UsageError for a checkpoint with no files or no tensors.
//
// Only zip-based formats (torch.save, DCP, .npz) store CRCs. A flipped bit in safetensors or GGUF
// needs MatchesLock.
[[nodiscard]] CheckpointMatcher IsIntact();

}  // namespace ckptest
