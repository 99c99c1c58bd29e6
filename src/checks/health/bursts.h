// Values that are absurd for their tensor. They are judged against its typical peak: the median,
// over short stripes of values, of each stripe's largest magnitude.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "checks/health/profile.h"
#include "ckptest/tensor.h"

namespace ckptest::detail {

struct Stripe {
  std::int64_t first = 0;
  std::int64_t count = 0;
  double peak = 0;  // Of its finite values. For quantised blocks, their largest scale.
};

class PeakTally {
 public:
  void Add(const Stripe& stripe);  // Its peak is not 0.
  void Merge(const PeakTally& later);

  double typical() const;  // To within a quarter.
  double largest() const { return highest_.empty() ? 0 : highest_.front().peak; }
  const std::vector<Stripe>& highest() const { return highest_; }

 private:
  void Rank(const Stripe& stripe);

  std::array<std::int64_t, 512> half_octaves_ = {};
  std::vector<Stripe> highest_;  // A few, the highest first.
};

// The absurd values near one place.
struct Burst {
  std::int64_t count = 0;
  std::int64_t first = 0;
  std::int64_t last = 0;
  double extreme = 0;
  double typical_peak = 0;
};

// Reads a few thousand values again, and only round a peak that stands out.
std::optional<Burst> FindBurst(const Tensor& tensor, const TensorProfile& profile,
                               const PeakTally& peaks);

}  // namespace ckptest::detail
