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

bool IsRecognisable(const Distance& remaining) {
  return remaining.cos >= 0.9 && remaining.relerr <= 0.5;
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

bool Trial::Promising() const {
  if (!after_.finite()) return false;
  return !before_.finite() || after_.diff_squares <= kRemainingSquares * before_.diff_squares;
}

bool Trial::Convincing() const {
  const std::int64_t freedom = closer_ + farther_ - fitted_;
  if (!Promising() || freedom <= 0 || closer_ < 2 * farther_) return false;
  // A wrong guess shrinks n independent errors to a share s with a chance of about s to the n. The
  // bar is high since one diagnosis makes thousands of guesses.
  constexpr double kChance = 1e-9;
  const WideFloat allowed = std::pow(kChance, 2.0 / freedom) * before_.diff_squares;
  return (!before_.finite() || after_.diff_squares <= allowed) && IsRecognisable(after_.distance());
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

bool Trial::OutweighsDrift() const {
  constexpr double kLargestDrift = 0.15;
  return before_.distance().relerr > kLargestDrift ||
         after_.diff_squares <= before_.diff_squares / 64;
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
