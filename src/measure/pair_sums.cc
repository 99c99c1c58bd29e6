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

  Distance distance = {Limits::infinity(), 0, static_cast<double>(max_abs), reference_max_abs};
  if (reference_squares == 0) return distance;
  // A difference, however slight, must not round to none.
  distance.relerr = std::max(static_cast<double>(RootOfRatio(diff_squares, reference_squares)),
                             Limits::denorm_min());
  if (actual_squares == 0) return distance;

  const WideFloat norms = Sqrt(actual_squares * reference_squares);
  // Near 1, the dot product has too few digits left, and the part of the error that lies across the
  // reference has plenty.
  const WideFloat along = (actual_squares - reference_squares - diff_squares) * 0.5;
  const WideFloat across = diff_squares * reference_squares - Square(along);
  const WideFloat cos = distance.relerr < 0.5
                            ? 1 - across / (norms * (norms + reference_squares + along))
                            : dot / norms;
  distance.cos = std::clamp(static_cast<double>(cos), -1.0, 1.0);
  return distance;
}

void PairSums::Add(const ValuePair& pair) {
  const double a = pair.actual.nearest();
  const double r = pair.reference.nearest();
  ++count;
  if (std::isfinite(r)) reference_max_abs = std::max(reference_max_abs, std::abs(r));
  if (!std::isfinite(a) || !std::isfinite(r)) {
    const bool differ = a != r && !(std::isnan(a) && std::isnan(r));
    if (finite() || (differ && !nonfinite_differ)) {
      first_nonfinite = pair;
      nonfinite_differ = differ;
    }
    actual_nonfinite += std::isfinite(a) ? 0 : 1;
    reference_nonfinite += std::isfinite(r) ? 0 : 1;
    return;
  }
  const WideFloat wide_a = a;
  const WideFloat wide_r = r;
  const double gap = pair.actual - pair.reference;
  const WideFloat error = Abs(std::isfinite(gap) ? gap : wide_a - wide_r);
  diff_squares += Square(error);
  actual_squares += Square(wide_a);
  reference_squares += Square(wide_r);
  dot += wide_a * wide_r;
  if (error > max_abs) {
    max_abs = error;
    worst = pair;
  }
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
