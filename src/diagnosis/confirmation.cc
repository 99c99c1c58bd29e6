#include "diagnosis/confirmation.h"

#include <cmath>

namespace ckptest::detail {

bool RemovesMostError(const PairSums& before, const PairSums& after) {
  if (!after.finite()) return false;
  return !before.finite() || after.diff_squares <= kRemainingSquares * before.diff_squares;
}

bool IsRecognisable(const Distance& remaining) {
  return remaining.cos >= 0.9 && remaining.relerr <= 0.5;
}

bool Confirms(const PairSums& before, const PairSums& after, std::int64_t freedom) {
  if (freedom <= 0 || !RemovesMostError(before, after)) return false;
  // A wrong guess shrinks n independent errors to a share s with a chance of about s to the n. The
  // bar is high since one diagnosis makes thousands of guesses.
  constexpr double kChance = 1e-9;
  const WideFloat allowed = std::pow(kChance, 2.0 / freedom) * before.diff_squares;
  return (!before.finite() || after.diff_squares <= allowed) && IsRecognisable(after.distance());
}

bool OutweighsDrift(const PairSums& before, const PairSums& after) {
  constexpr double kLargestDrift = 0.15;
  return before.distance().relerr > kLargestDrift || after.diff_squares <= before.diff_squares / 64;
}

bool LeavesLessError(WideFloat squares, WideFloat simpler_squares) {
  return squares < 0.8 * simpler_squares;
}

}  // namespace ckptest::detail
