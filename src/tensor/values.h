// Reading a tensor's decoded values, and making a tensor from a formula.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ckptest/tensor.h"
#include "dtypes/dtype_table.h"
#include "io/byte_source.h"
#include "io/scratch_buffer.h"

namespace ckptest::detail {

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

// Computes out[i] from in[0][i], in[1][i] ... It is called on short runs, from many threads.
using ElementwiseFunction =
    std::function<void(std::span<const double* const> in, std::span<double> out)>;

// A lazy F64 tensor (C128, if the inputs are complex). Throws UsageError if their shapes differ.
Tensor Elementwise(std::vector<Tensor> inputs, ElementwiseFunction function);

// How a source of `dtype` values that are computed from `inputs`, in step, likes to be read.
ReadPattern PatternOver(std::span<const Tensor> inputs, DType dtype);

// All the values, read on all threads. For tensors that are known to fit in memory.
void ReadAll(const Tensor& tensor, std::span<double> out);

}  // namespace ckptest::detail
