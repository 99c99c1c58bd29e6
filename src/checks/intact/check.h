// IsIntact: every stored CRC holds, and the files agree with each other.
#pragma once

#include "checks/check.h"
#include "checks/intact/integrity.h"

namespace ckptest::detail {

// Throws UsageError for a checkpoint with no tensors, or with no file behind it.
Check IntactCheck(Checksums wanted = Checksums::kAll);

}  // namespace ckptest::detail
