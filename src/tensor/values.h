// Reading a tensor's decoded values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ckptest/tensor.h"
#include "dtypes/dtype_table.h"
#include "io/byte_source.h"
#include "io/scratch_buffer.h"

namespace ckptest::detail {

// How many values a view decodes at a time.
inline constexpr std::int64_t kValuesPerRead = 16384;

// One thread's cursor over a tensor's values. Ranges need not be whole blocks, or small.
class ValueReader {
 public:
  explicit ValueReader(Tensor tensor);

  void Read(std::int64_t first, std::span<double> out);

 private:
  void ReadWholeBlocks(std::int64_t first, std::span<double> out);

  Tensor tensor_;
  const DTypeInfo* info_;
  std::unique_ptr<ByteCursor> cursor_;
  ScratchBuffer raw_;
  // The last block that was read in part, so that the next read need not go back for it.
  std::vector<double> block_;
  std::int64_t block_first_ = -1;
};

// How a source of `dtype` values that are computed from `inputs`, in step, likes to be read.
ReadPattern PatternOver(std::span<const Tensor> inputs, DType dtype);

// All the values, read on all threads. For tensors that are known to fit in memory.
void ReadAll(const Tensor& tensor, std::span<double> out);

}  // namespace ckptest::detail
