// LooksHealthy: its verdict, and its wording.
#pragma once

#include "checks/check.h"

namespace ckptest::detail {

// Throws UsageError for a checkpoint with no values.
Check HealthCheck();

}  // namespace ckptest::detail
