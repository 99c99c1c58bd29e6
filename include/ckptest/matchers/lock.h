// Matchers that hold a checkpoint against a lock, so that CI needs no second copy of the weights:
//
//   const Lock lock = Lock::Open("model.lock.json");
//   EXPECT_THAT(release, MatchesLock(lock));
//   EXPECT_THAT(quantised, NearLock(lock, {.relerr = 0.1}));
//
// Names and shapes must agree exactly: relax that where it shows, with the views of either side.
#pragma once

#include "ckptest/lock.h"
#include "ckptest/matchers/types.h"
#include "ckptest/tolerance.h"

namespace ckptest {

// The same names, dtypes, shapes and bytes. Throws UsageError if no name is shared.
[[nodiscard]] CheckpointMatcher MatchesLock(Lock lock);

// The same names and shapes. It reads no values.
[[nodiscard]] CheckpointMatcher MatchesSchema(Lock lock);

// CheckpointNear, with relerr and cos estimated from the lock's sketches. At least 98% of relerr
// estimates are within 12% of the truth, and unchanged values give exactly 0 and 1.
//
// A sketch spans a whole tensor, so max_abs, Over::kRow and Over::kMatrix throw UsageError.
[[nodiscard]] CheckpointMatcher NearLock(Lock lock, Tolerance tolerance);
[[nodiscard]] CheckpointMatcher NearLock(Lock lock, ToleranceFor tolerance_for);

}  // namespace ckptest
