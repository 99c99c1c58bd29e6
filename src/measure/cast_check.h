// Whether one float tensor is the other, rounded: an accumulator for the chunk loop.
#pragma once

#include "ckptest/dtype.h"
#include "tensor/scan.h"

namespace ckptest::detail {

// NaN is a cast of NaN. Infinity is no cast of a finite value, though overflow gives it.
class CastCheck {
 public:
  // It never holds unless the dtypes differ, and are both float or both complex.
  CastCheck(DType actual, DType reference);

  void Absorb(const Chunk& chunk);
  void Merge(const CastCheck& later);
  bool holds() const { return actual_is_rounded_ || reference_is_rounded_; }

 private:
  DType actual_;
  DType reference_;
  bool actual_is_rounded_;  // So far, each actual value is the reference's, rounded.
  bool reference_is_rounded_;
};

}  // namespace ckptest::detail
