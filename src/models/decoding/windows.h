// One thread's view of a stretch of a tensor. A decoder asks for a row at a time, and a window
// turns that into few, long reads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "ckptest/tensor.h"
#include "dtypes/dtype_table.h"
#include "io/byte_source.h"
#include "io/scratch_buffer.h"

namespace ckptest::detail {

class ByteWindow {
 public:
  // `read_ahead` is how many bytes to fetch at once while the requests move forward.
  ByteWindow(const Tensor& tensor, std::int64_t read_ahead);

  // The bytes from `offset` on, valid until the next call. At least `length` are there, or all that
  // the tensor has left, and kKernelSlack words of no meaning follow them.
  std::span<const std::byte> At(std::int64_t offset, std::int64_t length) {
    if (offset < begin_ || (offset + length > end_ && end_ < size_)) Fill(offset, length);
    return {held_ + (offset - begin_), static_cast<std::size_t>(end_ - offset)};
  }

 private:
  void Fill(std::int64_t offset, std::int64_t length);

  std::unique_ptr<ByteCursor> cursor_;
  std::int64_t size_;
  std::int64_t block_bytes_;
  std::int64_t read_ahead_;
  ScratchBuffer buffer_;
  const std::byte* held_ = nullptr;
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
};

// The same for the values of a tensor that has one to an element.
class FloatWindow {
 public:
  explicit FloatWindow(const Tensor& tensor);

  const float* At(std::int64_t first, std::int64_t count) {
    if (first < begin_ || first + count > end_) Fill(first, count);
    return held_ + (first - begin_);
  }

 private:
  void Fill(std::int64_t first, std::int64_t count);

  const DTypeInfo& info_;
  ByteWindow bytes_;
  ScratchBuffer buffer_;
  const float* held_ = nullptr;
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
};

}  // namespace ckptest::detail
