// A benchmark's visits, sorted into pairs.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/visits.h"

namespace ckptest::detail {

using VariantNames = std::array<std::string_view, 2>;  // The baseline, then the candidate.

// The visits of each variant in one round of one workload: one each, if all is well. They point
// into the list of visits, so their addresses give the order in which they ran.
using VisitPair = std::array<std::vector<const Visit*>, 2>;
using PairsByRound = std::map<int, VisitPair>;

// Throws UsageError if the two are the same.
void ValidateVariants(const VariantNames& variants);

// By workload. Throws UsageError if neither variant has a visit.
std::map<std::string, PairsByRound> PairVisits(const std::vector<Visit>& visits,
                                               const VariantNames& variants);

// "samples[2] is NaN, ...", for the first that is not positive and finite.
std::optional<std::string> FindBadSample(const Visit& visit);

// "softmax, round 1, candidate"
std::string VisitText(const Visit& visit);

}  // namespace ckptest::detail
