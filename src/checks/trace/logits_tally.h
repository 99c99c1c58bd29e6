// The accumulator of a comparison of logits. A row may be longer than a chunk, so it is measured in
// stretches, each as a distribution of its own, and the chain rule of the KL divergence joins them.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ckptest/tensor.h"
#include "tensor/scan.h"

namespace ckptest::detail {

// Some logits of one side, within one row.
struct LogitsSide {
  double peak = -HUGE_VAL;
  std::int64_t top = -1;        // The first place in the row that has the peak.
  double log_mass = -HUGE_VAL;  // Of their exponentials, once the peak is taken from each.

  double ProbabilityOf(double logit) const { return std::exp(logit - peak - log_mass); }
};

struct LogitsStretch {
  std::int64_t row = 0;
  std::int64_t count = 0;
  LogitsSide actual = {};
  LogitsSide reference = {};
  double kl = 0;
  bool has_stray = false;  // A NaN or a +inf.

  void Merge(const LogitsStretch& later);

  // These two are of a whole row.
  bool is_distribution() const { return !has_stray && actual.top >= 0 && reference.top >= 0; }
  bool agrees() const { return actual.top == reference.top; }
};

class LogitsTally {
 public:
  LogitsTally(DType actual, DType reference, std::int64_t width)
      : actual_(actual), reference_(reference), width_(width) {}

  void Absorb(const Chunk& chunk);
  void Merge(const LogitsTally& later);

  // As LogitsDistance has them.
  double mean_kl() const { return broken > 0 ? HUGE_VAL : total_kl_ / static_cast<double>(rows); }
  double max_kl() const { return broken > 0 ? HUGE_VAL : worst[0].kl; }
  double top1() const {
    return broken > 0 ? NAN : static_cast<double>(rows - disagreeing) / static_cast<double>(rows);
  }

  std::int64_t rows = 0;
  std::int64_t disagreeing = 0;
  std::int64_t broken =
      0;  // Those that are no distribution on one side, and are in no other figure.
  std::optional<LogitsStretch> first_broken;
  std::vector<LogitsStretch> worst;  // A few, by falling kl.
  std::vector<LogitsStretch> worst_disagreeing;

 private:
  template <class Value>
  void AbsorbPiece(std::int64_t first, std::span<const Value> actual,
                   std::span<const Value> reference);
  void AddStretch(const LogitsStretch& stretch);
  void AddRow(const LogitsStretch& row);

  DType actual_;
  DType reference_;
  std::int64_t width_;
  double total_kl_ = 0;
  std::optional<LogitsStretch> head_;  // Of a row that began in an earlier segment.
  std::optional<LogitsStretch> tail_;  // Of the last row, which is still open.
};

}  // namespace ckptest::detail
