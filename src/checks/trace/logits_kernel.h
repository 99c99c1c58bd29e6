// The inner loops of a comparison of logits.
#pragma once

#include <span>

namespace ckptest::detail {

struct LogitPeaks {
  float actual;
  float reference;
  bool is_orderly;  // There is surely no NaN and no +inf.
};

// With each side less its peak: w = exp(reference), u = exp(actual), and d = actual - reference.
struct LogitSums {
  double w;
  double u;
  double wd;
  double rest;    // u - w - w d, which is never negative, and is summed without cancelling.
  float least_d;  // Where w counts. Far below zero, the sums are not to be trusted.
};

// The two sides are of one size, at most kPieceValues. The peaks are finite.
LogitPeaks FindLogitPeaks(std::span<const float> actual, const float* reference);
LogitSums SumLogits(std::span<const float> actual, const float* reference, const LogitPeaks& peaks);

}  // namespace ckptest::detail
