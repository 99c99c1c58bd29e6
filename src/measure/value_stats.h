// Statistics of one tensor's values, as an accumulator for the chunk loop.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/summary.h"
#include "measure/wide_float.h"
#include "tensor/scan.h"

namespace ckptest::detail {

struct ValueStats {
  DType dtype = DType::kUnknown;
  std::int64_t count = 0;
  std::int64_t nonfinite = 0;
  std::int64_t zeros = 0;
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  WideFloat squares = 0;

  void Absorb(const Chunk& chunk);
  void Add(std::span<const float> piece);  // At most kPieceValues values.
  void Add(std::span<const double> piece);
  void Merge(const ValueStats& later);
  Summary summary() const;
};

// One for each tensor, in name order.
std::vector<ValueStats> StatsOfEach(const Checkpoint& checkpoint);

}  // namespace ckptest::detail
