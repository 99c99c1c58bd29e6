#include "measure/pair_sums.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "measure/pair_tally.h"
#include "tensor/scan.h"

namespace ckptest::detail {

Distance PairSums::distance() const {
  using Limits = std::numeric_limits<double>;
  if (!finite()) {
    return {Limits::infinity(), Limits::quiet_NaN(), Limits::infinity(), reference_max_abs};
  }
  if (max_abs == 0) return {0, 1, 0, reference_max_abs};

  const long double actual_norm = std::sqrt(actual_squares);
  const long double reference_norm = std::sqrt(reference_squares);
  Distance distance = {Limits::infinity(), 0, static_cast<double>(max_abs), reference_max_abs};
  if (reference_norm == 0) return distance;
  // A difference, however slight, must not round to none.
  distance.relerr =
      std::max(static_cast<double>(std::sqrt(diff_squares) / reference_norm), Limits::denorm_min());
  if (actual_norm == 0) return distance;

  // Near 1, the dot product has too few digits left, and the law of cosines has plenty.
  const long double norms = actual_norm * reference_norm;
  const long double stretch = actual_norm - reference_norm;
  const long double cos =
      distance.relerr < 0.5 ? 1 - (diff_squares - stretch * stretch) / (2 * norms) : dot / norms;
  distance.cos = std::clamp(static_cast<double>(cos), -1.0, 1.0);
  return distance;
}

void PairSums::Merge(const PairSums& later) {
  count += later.count;
  diff_squares += later.diff_squares;
  actual_squares += later.actual_squares;
  reference_squares += later.reference_squares;
  dot += later.dot;
  reference_max_abs = std::max(reference_max_abs, later.reference_max_abs);
  if (later.max_abs > max_abs) {
    max_abs = later.max_abs;
    worst = later.worst;
  }
  if (finite() || (later.nonfinite_differ && !nonfinite_differ)) {
    first_nonfinite = later.first_nonfinite;
    nonfinite_differ = later.nonfinite_differ;
  }
  actual_nonfinite += later.actual_nonfinite;
  reference_nonfinite += later.reference_nonfinite;
}

PairSums MeasurePair(const Tensor& actual, const Tensor& reference) {
  const PairPlan plan = {.actual = actual.dtype(), .reference = reference.dtype()};
  return ScanOne({actual, reference}, PairTally(plan)).sums();
}

}  // namespace ckptest::detail
