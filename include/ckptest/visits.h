// The raw records of an A/B benchmark, and the speed-ups that follow from them:
//
//   const PairedSummary softmax = SummarizePairs(visits, "old", "new").at("softmax");
//   EXPECT_THAT(softmax.ratios, Each(Gt(1.0)));
//
// This is a part of evidence.h that needs no GoogleTest. Target: ckptest::core.
#pragma once

#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ckptest {

// One timed run of one variant, or its recorded failure.
struct Visit {
  std::string workload = {};
  std::string variant = {};
  int round = 0;
  std::vector<double> samples = {};  // Times, in any one unit.
  std::vector<std::string> input_digests = {};
  std::optional<std::string> error = {};
};

// Prints the workload, the round and the variant.
std::ostream& operator<<(std::ostream& out, const Visit& visit);

struct PairedSummary {
  // For each complete round in turn, median(baseline samples) / median(candidate samples).
  std::vector<double> ratios;
  std::optional<double> median_ratio;  // Absent if no round is complete.
};

// One summary for each workload. A round is complete if both variants have samples and no error.
// Throws UsageError if neither variant has a visit, a visit is there twice, or a sample that would
// count is not positive and finite.
std::map<std::string, PairedSummary> SummarizePairs(const std::vector<Visit>& visits,
                                                    std::string_view baseline,
                                                    std::string_view candidate);

}  // namespace ckptest
