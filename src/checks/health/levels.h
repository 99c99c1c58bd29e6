// How large the values of each expert are, from a few short samples that are decoded during the
// pass. Unlike the scales of blocks, these can be compared between types.
#pragma once

#include <cstdint>
#include <vector>

#include "ckptest/dtype.h"
#include "tensor/scan.h"

namespace ckptest::detail {

class LevelSampler {
 public:
  // The tensor's `values` are read as `encoding`. Each expert is a whole number of its blocks.
  LevelSampler(DType encoding, std::int64_t values, std::int64_t experts);

  void Absorb(const Chunk& chunk);
  void Merge(const LevelSampler& later);

  DType encoding() const { return encoding_; }

  // For each expert, the median of its samples' largest magnitudes. Samples that are zero do not
  // count, and it is 0 if all are.
  std::vector<float> TypicalPeaks() const;

 private:
  struct Sample {
    std::int32_t number;
    float peak;
  };

  void Add(Sample sample);

  DType encoding_;
  std::int64_t experts_;
  std::int64_t expert_values_;
  std::int64_t width_;
  std::int64_t per_expert_;
  std::vector<Sample> samples_;  // In order.
};

}  // namespace ckptest::detail
