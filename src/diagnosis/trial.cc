#include "diagnosis/trial.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "text/text.h"

namespace ckptest::detail {
namespace {

// Infinities that agree count as equal here: that is how an overflow is explained.
double ErrorOf(ActualAndReference pair) {
  if (pair.actual == pair.reference) return 0;
  const double error = std::abs(pair.actual - pair.reference);
  return std::isnan(error) ? std::numeric_limits<double>::infinity() : error;
}

}  // namespace

PairSums SumsOf(const Sample& sample) {
  PairSums sums;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    sums.Add({sample.positions[i], sample.actual[i], sample.reference[i]});
  }
  return sums;
}

std::string RemainderText(const Distance& remaining, bool sampled) {
  return Cat("relerr is ", Figure(remaining.relerr, 2), sampled ? " on a sample" : "");
}

void Trial::Add(ActualAndReference found, ActualAndReference undone) {
  closer_ += ErrorOf(undone) < ErrorOf(found);
  farther_ += ErrorOf(undone) > ErrorOf(found);
  if (std::isinf(undone.actual) && ErrorOf(undone) == 0) undone = {0, 0};
  before_.Add({0, found.actual, found.reference});
  after_.Add({0, undone.actual, undone.reference});
  actual_sum_ += undone.actual;
  reference_sum_ += undone.reference;
}

bool Trial::KeepsPattern() const {
  const WideFloat count = after_.count;
  const WideFloat actual = after_.actual_squares - actual_sum_ * actual_sum_ / count;
  const WideFloat reference = after_.reference_squares - reference_sum_ * reference_sum_ / count;
  const WideFloat shared = after_.dot - actual_sum_ * reference_sum_ / count;
  const bool varies = reference > 1e-12 * after_.reference_squares && actual > 0;
  return varies && shared >= 0.8 * Sqrt(actual * reference);
}

bool Trial::ReferenceIsFlat() const {
  return reference_sum_ * reference_sum_ >= 0.98 * after_.count * after_.reference_squares;
}

Trial TryOnSample(const Sample& sample, const UndoValue& undo, int fitted) {
  Trial trial(fitted);
  for (std::size_t i = 0; i < sample.size(); ++i) {
    const ActualAndReference found = {sample.actual[i], sample.reference[i]};
    trial.Add(found, undo(found));
  }
  return trial;
}

}  // namespace ckptest::detail
