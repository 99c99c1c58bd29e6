// The wording of tensors that differ from their lock, and the causes that a sketch can confirm.
#pragma once

#include <span>
#include <string>

#include "checks/lock/lock_comparison.h"
#include "ckptest/checkpoint.h"
#include "ckptest/lock.h"
#include "ckptest/tolerance.h"

namespace ckptest::detail {

struct LockOffender {
  LockedPair pair;
  PairSums sums;                // Estimated, unless the shapes differ.
  Tolerance tolerance;          // With no bound, if any change is one too many.
  bool packed_differs = false;  // Then nothing is estimated.
};

// Lines as ListFindings gives them. It reads the worst few tensors again, to look for a cause.
std::string ListLockOffenders(const Checkpoint& actual, const Lock& lock,
                              std::span<const LockOffender> offenders);

// "estimated relerr 0.41 > 0.1, cos 0.92", or else which side is not finite.
std::string EstimateText(const PairSums& sums, const Tolerance& tolerance);

}  // namespace ckptest::detail
