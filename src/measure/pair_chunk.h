// The sums over any range of one chunk of two tensors, each run in the narrowest lanes that give
// an accurate result: f32, else f64, else one value at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "measure/pair_sums.h"
#include "measure/value_kernels.h"
#include "tensor/pieces.h"
#include "tensor/scan.h"

namespace ckptest::detail {

class PairChunk {
 public:
  // Sums whose `worst` is not known yet, only the run that it lies in.
  struct Range {
    PairSums sums;
    std::int64_t worst_run_first = 0;
    std::int64_t worst_run_count = 0;
  };

  PairChunk(DType actual, DType reference, const Chunk& chunk);

  // `first` counts from the start of the chunk.
  Range Sum(std::int64_t first, std::int64_t count);

  // Finds `worst`. That takes a second look at one run, so ask only if it may be reported.
  void Locate(Range& range);

 private:
  // One side's aligned piece that was decoded last.
  template <class Value>
  class Pieces {
   public:
    Pieces(DType dtype, std::span<const std::byte> bytes, std::int64_t size)
        : decoder_(dtype, bytes), size_(size) {}

    // The values from `first` to the end of its piece.
    const Value* At(std::int64_t first) {
      const std::int64_t start = first - first % kPieceValues;
      if (start != start_) {
        values_ = decoder_.At(start, std::min(kPieceValues, size_ - start)).data();
        start_ = start;
      }
      return values_ + (first - start);
    }

   private:
    PieceDecoder<Value> decoder_;
    std::int64_t size_;
    std::int64_t start_ = -1;
    const Value* values_ = nullptr;
  };

  void AddRun(std::int64_t first, std::int64_t count, Range& range);
  std::optional<LaneSums> TryF32(std::int64_t first, std::int64_t count);
  std::optional<LaneSums> TryF64(std::int64_t first, std::int64_t count);
  PairSums SumExactly(std::int64_t first, std::int64_t count) const;

  const DTypeInfo& actual_;
  const DTypeInfo& reference_;
  const Chunk& chunk_;
  bool is_fused_;            // Whether the kernel reads the stored bytes of both sides.
  Pieces<float> floats_[2];  // The actual side, and the reference.
  Pieces<double> doubles_[2];
};

}  // namespace ckptest::detail
