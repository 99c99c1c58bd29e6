// The codes of a quantised matrix: how they are packed, and what each stands for before it is
// scaled.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ckptest/tensor.h"
#include "io/scratch_buffer.h"
#include "models/decoding/windows.h"

namespace ckptest::detail {

enum class Packing : std::uint8_t {
  kLowFirst,    // A row is a little-endian stream of bits, so a code may cross bytes and words.
  kHighFirst,   // Nibbles, the high one first.
  kWholeWords,  // Each 32-bit word has as many codes as fit, from its low end.
  kAwq,         // A row of words holds eight rows of nibbles, in the order 0, 2, 4, 6, 1, 3, 5, 7.
};

struct Codes {
  Tensor stored;  // Only its bytes count. Each of its rows has the same share of them.
  // kU8 stands for unsigned integers of any width. Else I8, F4, an F8 type, or one of ggml's.
  DType type = DType::kU8;
  int bits = 8;  // Of one code. ggml's types ignore it.
  Packing packing = Packing::kLowFirst;
  std::optional<Tensor> codebook = {};  // The 2^bits values that unsigned codes stand for, if any.
};

// One thread's reader of the values that codes stand for.
class CodeReader {
 public:
  static constexpr std::int64_t kMaxCount = 2048;  // So that they stay in the L1 cache.

  CodeReader(const Codes& codes, std::int64_t rows, std::int64_t columns);

  // `count` values of one row. They are valid until the next call.
  const float* At(std::int64_t row, std::int64_t column, std::int64_t count);

 private:
  void Unpack(const std::byte* in, std::int64_t row, std::int64_t count, float* out);
  const std::uint8_t* OneToAByte(const std::byte* in, std::int64_t count);

  const Codes& codes_;
  ByteWindow window_;
  std::int64_t rows_sharing_bytes_;
  std::int64_t row_bytes_;
  // Unpacking starts at a multiple of this many codes, which fill this many bytes.
  std::int64_t unit_codes_;
  std::int64_t unit_bytes_;
  std::vector<float> codebook_;  // With the kernels' slack.
  ScratchBuffer buffer_;
  float* values_;
  std::uint8_t* split_;
};

}  // namespace ckptest::detail
