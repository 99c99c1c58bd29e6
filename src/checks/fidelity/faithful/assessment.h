// Whether one tensor is within the error of its own encoding.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "checks/fidelity/faithful/noise_tally.h"
#include "checks/fidelity/pairing.h"
#include "measure/pair_sums.h"
#include "tensor/scan.h"

namespace ckptest::detail {

struct Assessment {
  // Of the whole tensor. For a plain float, the bound is the most that its rounding can give.
  Deviation deviation;
  double cos = 1;
  // Why it fails, on one line. Empty if it holds.
  std::string offence = {};
  double severity = 0;
  std::optional<PairSums> sums = {};  // Of one that fails, unless it was judged transposed.

  bool is_only_noisy = false;  // It fails by the size of its error, and by nothing else.
  double overshoot =
      0;  // The largest error, over what is allowed in the group with the largest peak.
  double rescaled = 0;  // That of its Leeway.

  bool holds() const { return offence.empty(); }
};

struct Leeway {
  double slack = 1;     // As in FidelityOptions.
  double rescaled = 0;  // The relerr of factors by which the source has been multiplied, if any.
  bool spares_rows = false;  // A few may be far off, as GPTQ leaves those that hold huge weights.
};

void PlanAssessment(const Counterpart& pair, const Leeway& leeway, Jobs& jobs,
                    std::function<void(Assessment)> finish);

// The same in a pass of its own.
Assessment Assess(const Counterpart& pair, const Leeway& leeway, double sample = 1);

}  // namespace ckptest::detail
