// The rule for stating a cause, on samples and on a lock's sketches alike. `before` is the pair as
// it was found, and `after` is the pair once the cause is undone.
#pragma once

#include <cstdint>

#include "measure/pair_sums.h"
#include "measure/wide_float.h"

namespace ckptest::detail {

// Undoing a cause may leave this share of the squared error, which is half of relerr.
inline constexpr double kRemainingSquares = 0.25;

// Tensors with fewer values are often equal by chance.
inline constexpr std::int64_t kFewestValuesToSwap = 4;

// Whether the error fell to half or less, with no regard to chance. This suits a first screening.
bool RemovesMostError(const PairSums& before, const PairSums& after);

// Whether what remains is still recognisably the reference: cos is 0.9 or more.
bool IsRecognisable(const Distance& remaining);

// Both of these, and by more than chance allows. `freedom` counts the values that undoing the cause
// changed, less the numbers, such as a factor, that were chosen to suit them.
bool Confirms(const PairSums& before, const PairSums& after, std::int64_t freedom);

// Training moves weights together by a few percent, so a small factor or offset must fit closely.
bool OutweighsDrift(const PairSums& before, const PairSums& after);

// Whether a cause that leaves these squares displaces a simpler one. Nearly equal errors are a tie.
bool LeavesLessError(WideFloat squares, WideFloat simpler_squares);

}  // namespace ckptest::detail
