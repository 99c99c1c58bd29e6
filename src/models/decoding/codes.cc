#include "models/decoding/codes.h"

#include <algorithm>
#include <cstring>

#include "dtypes/dtype_table.h"
#include "dtypes/floats.h"
#include "models/decoding/kernels.h"
#include "tensor/data.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kCodeBytesAhead = 64 << 10;
constexpr int kAwqNibbleOfRow[] = {0, 4, 1, 5, 2, 6, 3, 7};

bool IsGgmlType(DType type) { return Info(type).kind == DTypeKind::kQuantised; }

bool HasWideningKernel(DType type) {
  return type == DType::kU8 || type == DType::kI8 || type == DType::kF8_E4M3 ||
         type == DType::kF8_E5M2;
}

std::vector<float> CodebookOf(const Codes& codes) {
  if (!codes.codebook && (HasWideningKernel(codes.type) || IsGgmlType(codes.type))) return {};
  const int size = 1 << codes.bits;
  std::vector<float> values(size + kKernelSlack);
  if (codes.codebook) {
    std::copy_n(FloatWindow(*codes.codebook).At(0, size), size, values.begin());
  } else {
    for (int code = 0; code < size; ++code) values[code] = FloatOfBits(codes.type, code);
  }
  return values;
}

void SplitWholeWords(const std::byte* in, int bits, std::int64_t count, std::uint8_t* out) {
  for (const std::uint8_t* end = out + count; out < end; in += sizeof(std::uint32_t)) {
    std::uint32_t word = 0;
    std::memcpy(&word, in, sizeof word);
    for (int left = 32 / bits; left > 0; --left, word >>= bits) *out++ = word & ((1U << bits) - 1);
  }
}

}  // namespace

CodeReader::CodeReader(const Codes& codes, std::int64_t rows, std::int64_t columns)
    : codes_(codes),
      window_(codes.stored, kCodeBytesAhead),
      rows_sharing_bytes_(codes.packing == Packing::kAwq ? 8 : 1),
      row_bytes_(BytesOf(codes.stored)->size() /
                 std::max<std::int64_t>(rows / rows_sharing_bytes_, 1)),
      unit_codes_(8),
      unit_bytes_(codes.bits),
      codebook_(CodebookOf(codes)) {
  if (IsGgmlType(codes.type)) {
    unit_codes_ = Info(codes.type).block_values;
    unit_bytes_ = Info(codes.type).block_bytes;
  } else if (codes.packing == Packing::kWholeWords || codes.packing == Packing::kAwq) {
    unit_codes_ = codes.packing == Packing::kAwq ? 1 : 32 / codes.bits;
    unit_bytes_ = sizeof(std::uint32_t);
  }
  const std::int64_t room =
      (std::min(columns, kMaxCount) + 2 * unit_codes_ + kKernelSlack + 63) / 64 * 64;
  values_ = reinterpret_cast<float*>(buffer_.Reserve(room * (sizeof(float) + 1)).data());
  split_ = reinterpret_cast<std::uint8_t*>(values_ + room);
}

const float* CodeReader::At(std::int64_t row, std::int64_t column, std::int64_t count) {
  const std::int64_t skipped = column % unit_codes_;
  const std::int64_t units = (skipped + count + unit_codes_ - 1) / unit_codes_;
  const std::int64_t row_start = row / rows_sharing_bytes_ * row_bytes_;
  const std::int64_t start = column / unit_codes_ * unit_bytes_;
  // Rows that share their bytes would otherwise go back for them, seven times.
  const std::byte* in =
      rows_sharing_bytes_ > 1 && row_bytes_ <= 4 * kCodeBytesAhead
          ? window_.At(row_start, row_bytes_).data() + start
          : window_.At(row_start + start, std::min(units * unit_bytes_, row_bytes_ - start)).data();
  Unpack(in, row, units * unit_codes_, values_);
  return values_ + skipped;
}

void CodeReader::Unpack(const std::byte* in, std::int64_t row, std::int64_t count, float* out) {
  if (IsGgmlType(codes_.type)) {
    Decode(codes_.type, in, std::span(out, count));
  } else if (codes_.packing == Packing::kAwq) {
    WidenNibbleOfWords(in, 4 * kAwqNibbleOfRow[row % 8], count, out);
  } else if (codebook_.empty()) {
    WidenBytes(codes_.type, OneToAByte(in, count), count, out);
  } else {
    LookUp(std::span(codebook_).first(1U << codes_.bits), OneToAByte(in, count), count, out);
  }
}

const std::uint8_t* CodeReader::OneToAByte(const std::byte* in, std::int64_t count) {
  if (codes_.bits == 8) return reinterpret_cast<const std::uint8_t*>(in);
  if (codes_.packing == Packing::kHighFirst) {
    SplitNibblesHighFirst(in, count, split_);
  } else if (codes_.packing == Packing::kWholeWords) {
    SplitWholeWords(in, codes_.bits, count, split_);
  } else {
    SplitFields(in, codes_.bits, count, split_);
  }
  return split_;
}

}  // namespace ckptest::detail
