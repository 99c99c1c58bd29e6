// A common offset, as when the +1 of a norm's weights is applied twice or never.
#include <cmath>

#include "diagnosis/causes.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

double MeanOffset(const Sample& sample) {
  WideFloat total = 0;
  for (std::size_t i = 0; i < sample.size(); ++i) total += sample.actual[i] - sample.reference[i];
  return static_cast<double>(total / sample.size());
}

Trial TryOffset(const Sample& sample, double offset) {
  const auto undo = [offset](ActualAndReference found) {
    return ActualAndReference{found.actual - offset, found.reference};
  };
  return TryOnSample(sample, undo, /*fitted=*/1);
}

}  // namespace

void TryShifted(Inquiry& inquiry) {
  if (!inquiry.sums().finite()) return;
  const double glimpsed = MeanOffset(inquiry.Glance());
  if (Square(glimpsed) < inquiry.mean_square_error() / 2) return;

  const double offset = MeanOffset(inquiry.Proof());
  const Trial trial = TryOffset(inquiry.Proof(), offset);
  // An offset of 1 is so common that it gets the benefit of the doubt.
  const bool by_one = std::abs(std::abs(offset) - 1) < 0.1;
  const bool from_zero = inquiry.sums().reference_squares == 0;
  const bool recognised = trial.KeepsPattern() || from_zero || by_one;
  if (!recognised || !OutweighsDrift(trial.before(), trial.after())) return;
  inquiry.Conclude(Cause::kShifted,
                   Cat("values are shifted by ", offset > 0 ? "+" : "", Figure(offset)), trial);
}

}  // namespace ckptest::detail
