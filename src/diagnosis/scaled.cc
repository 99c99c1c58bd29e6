// A common factor, as when a quantiser's scale is never applied.
#include <cmath>

#include "diagnosis/causes.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

double BestFactor(const PairSums& sums) {
  return static_cast<double>(sums.dot / sums.reference_squares);
}

// Whether the part of the error that lies along the reference is most of it.
bool FactorMayExplain(const PairSums& sums) {
  if (!sums.finite() || sums.reference_squares == 0) return false;
  const double excess = BestFactor(sums) - 1;
  return std::abs(sums.distance().cos) >= 0.9 &&
         Square(excess) * sums.reference_squares >= (1 - kRemainingSquares) * sums.diff_squares;
}

Trial TryFactor(const Sample& sample, double factor) {
  const auto undo = [factor](ActualAndReference found) {
    return ActualAndReference{found.actual / factor, found.reference};
  };
  return TryOnSample(sample, undo, /*fitted=*/1);
}

bool IsTrulyScaled(const Trial& trial, double factor) {
  if (!OutweighsDrift(trial.before(), trial.after())) return false;
  if (trial.KeepsPattern()) return true;
  // With no pattern to go by, only an exact fit or a factor beyond any training will do.
  return trial.ReferenceIsFlat() && trial.after().count >= 8 &&
         (trial.after().distance().relerr < 1e-6 || factor < 1.0 / 3 || factor > 3);
}

std::string FactorText(double factor) {
  const std::string text = Cat("scaled by ", FigureBeside(factor, 1));
  return std::abs(factor) < 0.2 ? Cat(text, " (1/", Figure(1 / factor), ")") : text;
}

void TryScaledWhole(Inquiry& inquiry) {
  if (!FactorMayExplain(inquiry.sums())) return;
  const double factor = BestFactor(SumsOf(inquiry.Proof()));
  const Trial trial = TryFactor(inquiry.Proof(), factor);
  if (!IsTrulyScaled(trial, factor)) return;
  inquiry.Conclude(Cause::kScaled, Cat("values are ", FactorText(factor)), trial, Square(factor));
}

void TryScaledRows(Inquiry& inquiry) {
  const Tensor& actual = inquiry.suspect().actual;
  const std::optional<DamagedRun>& run = inquiry.Run();
  if (!run || actual.shape().size() < 2) return;
  // Anything shorter could as well be a damaged block scale.
  if (run->stretch.length() <= 3 * actual.shape().back() / 2 + kMaxBlockValues) return;
  if (!FactorMayExplain(run->inside)) return;

  const Sample sample = inquiry.sampler().At(SpreadRuns(run->stretch, 4096, 16));
  const double factor = BestFactor(SumsOf(sample));
  const Trial trial = TryFactor(sample, factor);
  if (!trial.Convincing() || !IsTrulyScaled(trial, factor)) return;
  inquiry.Propose(Cause::kScaled, FactorText(factor), *run);
}

}  // namespace

void TryScaled(Inquiry& inquiry) {
  TryScaledWhole(inquiry);
  TryScaledRows(inquiry);
}

}  // namespace ckptest::detail
