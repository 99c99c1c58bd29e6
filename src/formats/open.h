// What writers ask before they replace a file: checkpoints are only ever read.
#pragma once

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// True of a shard index too.
bool OpensAsCheckpoint(const Path& path);

}  // namespace ckptest::detail
