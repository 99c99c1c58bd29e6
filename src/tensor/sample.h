// Which values of a large matrix a sample takes. They depend on the shape and the share alone, so
// every run and every machine reads the same ones:
//
//   for (const ValueRange& range : SampleOf(tensor, 0.02)) Read(tensor, range.begin, range.end);
#pragma once

#include <cstdint>
#include <vector>

#include "ckptest/tensor.h"

namespace ckptest::detail {

struct ValueRange {
  std::int64_t begin;
  std::int64_t end;

  bool operator==(const ValueRange&) const = default;
};

// At least `share` of each matrix, in evenly spread runs from its first value to its last. Each run
// holds a whole row or more, and is cut as a Chunk is. Empty if all of the tensor is to be read.
std::vector<ValueRange> SampleOf(const Tensor& tensor, double share);

}  // namespace ckptest::detail
