// What lies beside a checkpoint, or belongs to it, and was not opened. A pass says so.
#pragma once

#include <string>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// "not opened: mmproj.gguf", or "the file is one of 2 tensor-parallel ranks". Empty if nothing was
// left out of any of the artifacts behind the checkpoint.
std::string LeftOutText(const Checkpoint& checkpoint);

}  // namespace ckptest::detail
