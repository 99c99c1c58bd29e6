// All that the health check learns of one tensor's values, as an accumulator for the chunk loop.
// A quantised tensor is not decoded: each block counts as zero, or as large as its scale.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "checks/health/bursts.h"
#include "checks/health/zero_runs.h"
#include "ckptest/tensor.h"
#include "tensor/scan.h"

namespace ckptest::detail {

struct NonFiniteValues {
  std::int64_t nan = 0;
  std::int64_t plus_infinity = 0;
  std::int64_t minus_infinity = 0;
  std::int64_t first = 0;

  std::int64_t count() const { return nan + plus_infinity + minus_infinity; }
  void Add(double value, std::int64_t position);
  void Merge(const NonFiniteValues& later);
};

class ValueSurvey {
 public:
  ValueSurvey(DType dtype, const TensorProfile& profile)
      : dtype_(dtype), profile_(profile), zero_runs_(profile.expert_values()) {}

  void Absorb(const Chunk& chunk);
  void Merge(const ValueSurvey& later);

  const TensorProfile& profile() const { return profile_; }
  const NonFiniteValues& nonfinite() const { return nonfinite_; }
  std::int64_t seen() const { return seen_; }  // Fewer than the tensor has, in a sample.
  std::int64_t zeros() const { return zeros_; }
  const ZeroRuns& zero_runs() const { return zero_runs_; }
  const PeakTally& peaks() const { return peaks_; }
  // One for each expert, from a sample of its bytes: equal for equal bytes, and seldom otherwise.
  std::span<const std::uint64_t> fingerprints() const { return fingerprints_; }
  // Every value is 0, 1, or so negative that a softmax ignores it.
  bool mask_like() const { return mask_like_; }

 private:
  std::int64_t StripeWidth() const;
  std::uint64_t& FingerprintOf(std::int64_t expert);
  void AbsorbSample(const Chunk& chunk);
  void AbsorbBlocks(const Chunk& chunk);
  void AbsorbFloats(const Chunk& chunk);
  bool AbsorbIfPlain(std::int64_t first, std::span<const std::byte> piece);
  template <class Value>
  void AbsorbPiece(std::int64_t first, std::span<const Value> values);
  template <class Value>
  void AbsorbStripe(std::int64_t first, std::span<const Value> values, double peak);

  DType dtype_;
  TensorProfile profile_;
  NonFiniteValues nonfinite_;
  std::int64_t seen_ = 0;
  std::int64_t zeros_ = 0;
  ZeroRuns zero_runs_;
  PeakTally peaks_;
  std::int64_t first_expert_ = 0;  // A segment holds only the experts that it touches.
  std::vector<std::uint64_t> fingerprints_;
  bool mask_like_ = true;
};

}  // namespace ckptest::detail
