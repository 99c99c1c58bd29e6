// A CountSketch: 256 signed sums of a tensor's values. It is linear and nearly keeps lengths, so
// the distance between two sketches estimates the distance between their tensors.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "checks/lock/sketch_kernel.h"
#include "ckptest/dtype.h"
#include "measure/pair_sums.h"
#include "measure/wide_float.h"
#include "tensor/scan.h"

namespace ckptest::detail {

// Non-finite values are counted, and otherwise taken as zeros.
struct Sketch {
  std::int64_t nonfinite = 0;
  // The L2 norm is norm * 2^exponent. The exponent is 0 wherever a normal double can hold it.
  double norm = 0;
  int exponent = 0;
  std::array<float, kSketchBuckets> buckets = {};  // Of the tensor divided by its norm.

  WideFloat full_norm() const;
  bool operator==(const Sketch&) const = default;
};

// An accumulator for the chunk loop. The lock format adds groups one after another; Merge adds in
// another order, which can move the norm's last bits. So a lock is made without it.
class SketchSums {
 public:
  explicit SketchSums(DType dtype) : dtype_(dtype) {}

  void Absorb(const Chunk& chunk);
  void Merge(const SketchSums& later);
  Sketch sketch() const;

 private:
  void AddGroup(const Chunk& group);
  void AddExtremeGroup(const Chunk& group);
  void AddSums(const SketchGroupSums& sums, double squares, int exponent);
  // Makes room for sums in units of 2^exponent, and gives the factor that converts them.
  double Align(int exponent);

  DType dtype_;
  std::int64_t nonfinite_ = 0;
  // The sums are of the values divided by 2^exponent_, so that any finite doubles fit.
  std::optional<int> exponent_;
  double squares_ = 0;
  std::array<double, kSketchBuckets> buckets_ = {};
};

// Rounding blurs an estimated relerr by about a tenth of this.
inline constexpr double kSketchResolution = 1e-6;

// The sums of a pair, as far as sketches tell: the norms and the non-finite counts are known, and
// the angle is estimated. max_abs is not known.
PairSums EstimatePair(const Sketch& actual, const Sketch& reference);

}  // namespace ckptest::detail
