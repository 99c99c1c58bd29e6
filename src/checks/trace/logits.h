// The verdict on logits, taken as the distributions that they stand for.
#pragma once

#include <optional>
#include <string>

#include "checks/trace/logits_tally.h"
#include "checks/verdict.h"

namespace ckptest::detail {

// LogitsTolerance, whose header needs GoogleMock.
struct LogitsBounds {
  std::optional<double> kl;
  std::optional<double> max_kl;
  std::optional<double> top1;

  void Validate() const;  // Throws UsageError for no bound, or one that nothing can meet or break.
  std::string Text() const;
};

// Both throw UsageError for tensors that cannot be logits. Shapes that differ violate the second.
LogitsTally MeasureLogits(const Tensor& actual, const Tensor& reference);
Verdict JudgeLogits(const Tensor& actual, const Tensor& reference, const LogitsBounds& bounds);

}  // namespace ckptest::detail
