// What writers ask before they replace a file: checkpoints are only ever read.
#pragma once

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// True of a shard index too. Throws IoError if it cannot be told.
bool OpensAsCheckpoint(const Path& path);

}  // namespace ckptest::detail
