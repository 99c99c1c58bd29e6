// An optimizer's step, and the ways of differing from a reference that are particular to steps.
#pragma once

#include <optional>
#include <string_view>

#include "ckptest/checkpoint.h"
#include "ckptest/tolerance.h"
#include "measure/pair_sums.h"
#include "tensor/data.h"

namespace ckptest::detail {

// after - before. Throws UsageError, which starts with `what`, if there are no tensors, or if names
// or shapes differ.
Checkpoint StepBetween(std::string_view what, const Checkpoint& before, const NamedOperand& after);

// One tensor's step. `sums` hold after - before against the update, and are finite.
struct TensorStep {
  Tensor before;
  Tensor after;
  Tensor update;
  PairSums sums;
};

// The step is the reference times `factor`.
struct StepFactor {
  double factor = 1;
  double relerr = 0;  // What remains, against the scaled reference.
};

// From the sums alone. Nullopt unless a factor accounts for nearly all of the error.
std::optional<StepFactor> FitStepFactor(const PairSums& sums);

// Also finds a factor that the storage dtype's rounding blurs, which takes a pass over the tensors.
std::optional<StepFactor> MeasureStepFactor(const TensorStep& step);

// A mistake about weight decay or the step count that accounts for nearly all of the error, and for
// as much of it as a factor does. It reads the tensors a few times.
std::optional<std::string> FindSettingMistake(const TensorStep& step);

struct StepRounding {
  enum Share {
    kNone,
    kSimilar,  // The error is about as large as one rounding's, as it is after two or three.
    kMost,
    kAll,  // The step meets the tolerance against the rounded reference.
  };

  Share share = kNone;
  double relerr = 0;  // For kSimilar, that of one rounding. Otherwise what remains once rounded.
};

// How much of the error comes from storing before + update in the dtype of `after`. It reads the
// tensors once or twice.
StepRounding MeasureStepRounding(const TensorStep& step, const Tolerance& tolerance);

// Whether before + update, stored in the dtype of `after`, is `before` again.
bool IsLostInRounding(const TensorStep& step);

}  // namespace ckptest::detail
