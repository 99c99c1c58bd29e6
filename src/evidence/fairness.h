// The verdict on whether an A/B benchmark was run fairly.
#pragma once

#include <vector>

#include "checks/verdict.h"
#include "evidence/visits.h"

namespace ckptest::detail {

// By the rules that evidence.h gives for IsFairComparison.
Verdict JudgeFairness(const std::vector<Visit>& visits, const VariantNames& variants);

}  // namespace ckptest::detail
