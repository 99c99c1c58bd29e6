// Reads a few scattered values of a tensor, and no more of the file than they need.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ckptest/tensor.h"
#include "dtypes/dtype_table.h"
#include "io/byte_source.h"

namespace ckptest::detail {

using Positions = std::vector<std::int64_t>;  // Of values, in row-major order.

// The values in [begin, end).
struct Stretch {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t length() const { return end - begin; }
  bool contains(std::int64_t position) const { return begin <= position && position < end; }
};

// Compressed storage cannot seek, so only a window of it is within reach. That is held in memory.
class Sampler {
 public:
  explicit Sampler(Tensor tensor);              // Any window lies at the start.
  Sampler(Tensor tensor, std::int64_t around);  // Around a position, unless that is too far in.

  bool sequential() const { return sequential_; }
  bool Reaches(std::int64_t position) const;
  bool ReachesAll() const { return window_.length() == storage_->size(); }
  Stretch reach() const;  // Holds every position that is within reach.

  // The positions must be within reach. They may repeat, and come in any order.
  std::vector<double> At(std::span<const std::int64_t> positions);

 private:
  std::int64_t StorageOffset(std::int64_t position) const;
  const std::byte* Fetch(std::int64_t begin, std::int64_t end);

  Tensor tensor_;
  const DTypeInfo* info_;
  Bytes storage_;
  Shape extents_;  // In blocks. Empty unless the tensor is a strided view of `storage_`.
  bool sequential_;
  Stretch window_;  // In bytes of `storage_`.
  std::unique_ptr<ByteCursor> cursor_;
  std::vector<std::byte> buffer_;  // The last read, or all of the window that has been read.
};

// The values of both sides of a comparison at some positions.
struct Sample {
  Positions positions;
  std::vector<double> actual;
  std::vector<double> reference;

  std::size_t size() const { return positions.size(); }
  Sample Part(std::size_t first, std::size_t count) const;  // Or fewer, at the end.
};

struct PairSampler {
  Sampler actual;
  Sampler reference;

  bool Reaches(std::int64_t position) const {
    return actual.Reaches(position) && reference.Reaches(position);
  }
  bool ReachesAll() const { return actual.ReachesAll() && reference.ReachesAll(); }
  Stretch reach() const;
  Sample At(Positions positions);  // Leaves out those beyond reach.
};

// A fixed pseudo-random number below `limit`, so that a diagnosis never varies.
std::int64_t Draw(std::uint64_t index, std::int64_t limit);

Positions EveryPosition(Stretch stretch);

// About `count` distinct positions, in runs of `run` that are spread evenly over the stretch.
Positions SpreadRuns(Stretch stretch, std::int64_t count, std::int64_t run);

}  // namespace ckptest::detail
