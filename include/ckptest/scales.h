// How the scales of one of ggml's block types are distributed:
//
//   const ScaleStats d = ScanScales(gguf, DType::kQ4_K);
//   EXPECT_LT(d.Quantile(0.99), 1e-3);
//   EXPECT_LT(d.zeros, d.blocks / 100);
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest {

// The positive finite scales by their log10, in 20 equal bins from `low` to `high`. Those are the
// whole numbers round the extremes, or both 0 if there is no such scale.
struct Log10Histogram {
  double low = 0;
  double high = 0;
  std::vector<std::int64_t> counts;
};

// The first scale of a tensor.
struct ScaleSample {
  std::string tensor;
  std::uint32_t bits = 0;
  double value = 0;
};

struct ScaleStats {
  std::int64_t tensors = 0;
  std::int64_t blocks = 0;
  std::int64_t nonfinite = 0;
  std::int64_t zeros = 0;     // Of either sign.
  std::int64_t negative = 0;  // Finite, and below zero.
  std::int64_t scales = 0;    // As many as blocks, except in NVFP4, which has four to a block.
  // The share of all scales that has each value of the stored exponent: 32 shares for f16 scales,
  // 256 for f32 and E8M0, 16 for E4M3.
  std::vector<double> exponent_shares;
  Log10Histogram histogram;
  std::vector<ScaleSample> samples;  // Of the first five tensors, in the order of the file.

  // Exact, over the finite scales, interpolating as NumPy does. For Q8_K, whose scales are f32,
  // each call reads the tensors again. Throws UsageError if q is not in [0, 1] or no scale is
  // finite.
  double Quantile(double q) const;

 private:
  friend ScaleStats ScanScales(const Checkpoint&, DType, std::string_view);

  std::function<double(double)> quantile_;
};

// Reads the tensors of type `dtype`, in constant memory. Every block type has a field "d"; some
// have "dmin", "m" or "s" too. Throws UsageError if there is no such field, or no such block.
ScaleStats ScanScales(const Checkpoint& checkpoint, DType dtype, std::string_view field = "d");

}  // namespace ckptest
