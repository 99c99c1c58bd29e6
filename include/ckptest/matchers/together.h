// Several contracts for the price of one read:
//
//   EXPECT_THAT(release, InOnePass({IsIntact(), LooksHealthy(), MatchesLock(lock)}));
#pragma once

#include <vector>

#include "ckptest/matchers/types.h"

namespace ckptest {

// Holds if every matcher does, as AllOf, and a failure reports each one that does not.
//
// ckptest's own matchers, and Not() of them, share their reads, and each gives the result that it
// would give alone. EveryTensor and any other matcher read by themselves. If one cannot be judged
// its error is thrown, whatever the others find. Throws UsageError for an empty list.
[[nodiscard]] CheckpointMatcher InOnePass(std::vector<CheckpointMatcher> matchers);

}  // namespace ckptest
