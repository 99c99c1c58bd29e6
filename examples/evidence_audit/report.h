// What a sound report.json of this bundle is. Another bundle's layout needs another such file.
#pragma once

#include <ckptest/evidence.h>
#include <ckptest/json.h>

#include <cstdint>
#include <string>
#include <vector>

namespace audit {

using JsonMatcher = ::testing::Matcher<const nlohmann::json&>;

inline constexpr char kBaseline[] = "scalar";
inline constexpr char kCandidate[] = "vector";

// Each run as a Visit, timed by its throughput samples.
std::vector<ckptest::Visit> VisitsOf(const nlohmann::json& report);

// The report's "summaries", worked out afresh from the samples.
nlohmann::json RecomputedSummaries(const nlohmann::json& report);

// A kernel's own check of an output of so many values.
JsonMatcher IsCompleteSelfCheck(std::int64_t values);

JsonMatcher FollowsTheProtocol();
JsonMatcher RanFairly();
JsonMatcher HasSoundRuns();
JsonMatcher HasTrueSummaries();

// All four.
JsonMatcher IsSoundReport();

}  // namespace audit
