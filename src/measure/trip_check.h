// Whether one tensor is the other after a trip through BF16 or F16, whatever float type it is now
// stored in: an accumulator for the chunk loop.
#pragma once

#include <optional>

#include "ckptest/dtype.h"
#include "tensor/scan.h"

namespace ckptest::detail {

class TripCheck {
 public:
  TripCheck(DType actual, DType reference);

  void Absorb(const Chunk& chunk);
  void Merge(const TripCheck& later);

  // The type that the reference was rounded to first. It may have been through the other too.
  std::optional<DType> through() const;

 private:
  DType actual_;
  DType reference_;
  bool through_bf16_;
  bool through_f16_;
};

}  // namespace ckptest::detail
