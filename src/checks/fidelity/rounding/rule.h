// How many misses each encoding has when it is sound. docs/internals/thresholds.md has the
// measurements.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checks/fidelity/pairing.h"
#include "checks/fidelity/rounding/misses.h"
#include "checks/fidelity/rounding/tally.h"

namespace ckptest::detail {

struct RoundingRule {
  Margin margin;
  // The limits, as shares of a tensor's values.
  double misrounded;
  double out_of_order;
  double flattened;
};

// Nothing unless the subject's encoding is known to round to nearest.
std::optional<RoundingRule> RoundingRuleOf(const Counterpart& pair, double slack);

struct RoundingBreach {
  std::string text;  // "1.06% of its values off the nearest level (limit 0.001%), ..."
  double share;
  // Most values are right, and a few of the misses are out of order. After a wrong scale none is,
  // and after damage most are.
  bool suggests_other_weights;
};

// Nothing if the tally is within the rule.
std::optional<RoundingBreach> BreachOf(const RoundingRule& rule, const RoundingTally& tally);

}  // namespace ckptest::detail
