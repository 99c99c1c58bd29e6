// The benchmark reports and kernels that are published beside weights. A release that claims
// "1.3x faster" can be held to it from its raw records:
//
//   EXPECT_THAT(visits, IsFairComparison("old", "new"));
//   EXPECT_THAT(SummarizePairs(visits, "old", "new").at("softmax").median_ratio,
//   Optional(Ge(1.3)));
//
// Target: ckptest::matchers.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "ckptest/bundle.h"
#include "ckptest/visits.h"

namespace ckptest {

// The visits are in the order in which they ran. The comparison is fair if:
//
//   - each workload has one visit of each variant in every round, counted from 0 or from 1;
//   - within a workload, the variant that goes first alternates by round;
//   - both visits of a pair record the same input digests;
//   - a visit has either positive, finite samples, or an error and no samples.
//
// Visits of other variants are not judged. Throws UsageError if neither variant has a visit.
[[nodiscard]] ::testing::Matcher<const std::vector<Visit>&> IsFairComparison(std::string baseline,
                                                                             std::string candidate);

}  // namespace ckptest
