// The elementwise rule of torch.testing.assert_close: an accumulator for the chunk loop.
#pragma once

#include <cstdint>
#include <vector>

#include "ckptest/tolerance.h"
#include "dtypes/exact_value.h"
#include "tensor/scan.h"

namespace ckptest::detail {

// Throws UsageError for half a Closeness, or a negative bound.
void Validate(const Closeness& closeness);

// `closeness`, or torch's defaults for these dtypes.
Closeness ResolveCloseness(const Closeness& closeness, DType actual, DType reference);

struct DistantElement {
  std::int64_t position;  // Of its first value.
  ExactValue actual;      // For a complex element, the real parts.
  ExactValue reference;
  double error;  // Infinite for a NaN.
  double allowed;
};

struct DistantElements {
  static constexpr std::size_t kKept = 5;

  DType actual;
  DType reference;
  Closeness closeness;  // Resolved.
  std::int64_t count = 0;
  std::vector<DistantElement> worst = {};  // Furthest beyond what is allowed first.

  void Absorb(const Chunk& chunk);
  void Merge(const DistantElements& later);
};

}  // namespace ckptest::detail
