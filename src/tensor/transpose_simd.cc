#include "tensor/transpose.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/transpose_simd.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Interleaving works within 16 bytes, so a square's rows are that long on every target.
template <class Element>
using SquareRow = hn::CappedTag<Element, 16 / sizeof(Element)>;

// Each round of perfect shuffles moves one bit of the row number into the column number. Scalable
// vectors cannot be put in an array, so the rows are plain ones, which compilers keep in registers.
template <class Element>
HWY_INLINE void TransposeSquare(const std::byte* in, std::int64_t in_pitch, std::byte* out,
                                std::int64_t out_pitch) {
  constexpr SquareRow<Element> d;
  constexpr std::size_t kSide = hn::MaxLanes(d);
  HWY_ALIGN Element rows[kSide][kSide];
#pragma GCC unroll 16
  for (std::size_t i = 0; i < kSide; ++i) std::memcpy(rows[i], in + i * in_pitch, sizeof rows[i]);
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (std::size_t round = 1; round < kSide; round *= 2) {
    HWY_ALIGN Element mixed[kSide][kSide];
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kSide / 2; ++i) {
      const auto even = hn::Load(d, rows[i]);
      const auto odd = hn::Load(d, rows[i + kSide / 2]);
      hn::Store(hn::InterleaveLower(d, even, odd), d, mixed[2 * i]);
      hn::Store(hn::InterleaveUpper(d, even, odd), d, mixed[2 * i + 1]);
    }
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kSide; ++i) hn::Store(hn::Load(d, mixed[i]), d, rows[i]);
  }
#endif
#pragma GCC unroll 16
  for (std::size_t i = 0; i < kSide; ++i) std::memcpy(out + i * out_pitch, rows[i], sizeof rows[i]);
}

// The rows of the output lie too far apart for the CPU to foresee them.
HWY_INLINE void PrefetchRows(std::byte* first, std::int64_t pitch, std::int64_t rows,
                             std::int64_t row_bytes) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t at = 0; at < row_bytes; at += 64) {
      __builtin_prefetch(first + row * pitch + at, 1, 2);
    }
  }
}

template <class Element>
void TransposeAs(std::int64_t rows, std::int64_t columns, const std::byte* in,
                 std::int64_t in_pitch, std::byte* out, std::int64_t out_pitch) {
  constexpr auto kSide = static_cast<std::int64_t>(hn::MaxLanes(SquareRow<Element>()));
  constexpr std::int64_t kBytes = sizeof(Element);
  const std::int64_t square_rows = rows - rows % kSide;
  const std::int64_t square_columns = columns - columns % kSide;
  for (std::int64_t j = 0; j < square_columns; j += kSide) {
    if (const std::int64_t ahead = j + 2 * kSide; ahead < square_columns) {
      PrefetchRows(out + ahead * out_pitch, out_pitch, kSide, rows * kBytes);
    }
    for (std::int64_t i = 0; i < square_rows; i += kSide) {
      TransposeSquare<Element>(in + i * in_pitch + j * kBytes, in_pitch,
                               out + j * out_pitch + i * kBytes, out_pitch);
    }
  }
  for (std::int64_t j = 0; j < columns; ++j) {
    for (std::int64_t i = j < square_columns ? square_rows : 0; i < rows; ++i) {
      std::memcpy(out + j * out_pitch + i * kBytes, in + i * in_pitch + j * kBytes, kBytes);
    }
  }
}

Transposer ChooseTransposer(std::int64_t element_bytes) {
  return element_bytes == 1   ? TransposeAs<std::uint8_t>
         : element_bytes == 2 ? TransposeAs<std::uint16_t>
         : element_bytes == 4 ? TransposeAs<std::uint32_t>
                              : TransposeAs<std::uint64_t>;
}

}  // namespace
}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(ChooseTransposer);

Transposer TransposerFor(std::int64_t element_bytes) {
  return HWY_DYNAMIC_DISPATCH(ChooseTransposer)(element_bytes);
}

}  // namespace ckptest::detail
#endif
