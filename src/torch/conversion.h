// Whether a tensor's values survive being stored in another dtype.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ckptest/tensor.h"
#include "dtypes/exact_value.h"
#include "tensor/scan.h"

namespace ckptest::detail {

bool HoldsWholeNumbers(DType dtype);

// Why no tensor of dtype `from` may be loaded into `to`, whatever its values.
std::optional<std::string> ForbiddenConversion(DType from, DType to);

// The values of a tensor at which something is wrong.
struct Offenders {
  std::int64_t count = 0;
  std::int64_t first = 0;
  ExactValue value = 0;  // The first one.
  ExactValue other = 0;  // What it was held against.

  void Add(std::int64_t position, ExactValue found, ExactValue against = 0);
  void Merge(const Offenders& later);
};

// An accumulator that finds the values which `to` cannot hold. Rounding to a float is not a loss,
// and neither is a NaN or an infinity that a float keeps.
struct ConversionLosses {
  DType from;
  DType to;
  Offenders lost = {};

  void Absorb(const Chunk& chunk);
  void Merge(const ConversionLosses& later) { lost.Merge(later.lost); }
};

// Where two tensors of one size would differ, once both are stored as `to`. NaN equals NaN.
Offenders FindDisagreements(const Tensor& left, const Tensor& right, DType to);

}  // namespace ckptest::detail
