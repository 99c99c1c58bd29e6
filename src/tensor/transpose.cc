#include "tensor/transpose.h"

#include <cstring>
#include <utility>

namespace ckptest::detail {
namespace {

// Squares of 16-byte vectors, which every 64-bit CPU has, so there is nothing to dispatch.
template <class Element>
struct Square {
  static constexpr std::size_t kSide = 16 / sizeof(Element);
  using Row [[gnu::vector_size(16)]] = Element;

  template <std::size_t kFirst, std::size_t... kLane>
  [[gnu::always_inline]] static Row Interleave(Row even, Row odd, std::index_sequence<kLane...>) {
    return __builtin_shufflevector(even, odd, (kFirst + kLane / 2 + kLane % 2 * kSide)...);
  }

  // Each round of perfect shuffles moves one bit of the row number into the column number.
  [[gnu::always_inline]] static void Transpose(const std::byte* in, std::int64_t in_pitch,
                                               std::byte* out, std::int64_t out_pitch) {
    constexpr auto kLanes = std::make_index_sequence<kSide>();
    Row rows[kSide];
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kSide; ++i) std::memcpy(&rows[i], in + i * in_pitch, 16);
#pragma GCC unroll 4
    for (std::size_t round = 1; round < kSide; round *= 2) {
      Row mixed[kSide];
#pragma GCC unroll 8
      for (std::size_t i = 0; i < kSide / 2; ++i) {
        mixed[2 * i] = Interleave<0>(rows[i], rows[i + kSide / 2], kLanes);
        mixed[2 * i + 1] = Interleave<kSide / 2>(rows[i], rows[i + kSide / 2], kLanes);
      }
#pragma GCC unroll 16
      for (std::size_t i = 0; i < kSide; ++i) rows[i] = mixed[i];
    }
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kSide; ++i) std::memcpy(out + i * out_pitch, &rows[i], 16);
  }
};

// The rows of the output lie too far apart for the CPU to foresee them.
[[gnu::always_inline]] inline void PrefetchRows(std::byte* first, std::int64_t pitch,
                                                std::int64_t rows, std::int64_t row_bytes) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t at = 0; at < row_bytes; at += 64)
      __builtin_prefetch(first + row * pitch + at, 1, 2);
  }
}

template <class Element>
void TransposeAs(std::int64_t rows, std::int64_t columns, const std::byte* in,
                 std::int64_t in_pitch, std::byte* out, std::int64_t out_pitch) {
  constexpr auto kSide = static_cast<std::int64_t>(Square<Element>::kSide);
  constexpr std::int64_t kBytes = sizeof(Element);
  const std::int64_t square_rows = rows - rows % kSide;
  const std::int64_t square_columns = columns - columns % kSide;
  for (std::int64_t j = 0; j < square_columns; j += kSide) {
    if (const std::int64_t ahead = j + 2 * kSide; ahead < square_columns) {
      PrefetchRows(out + ahead * out_pitch, out_pitch, kSide, rows * kBytes);
    }
    for (std::int64_t i = 0; i < square_rows; i += kSide) {
      Square<Element>::Transpose(in + i * in_pitch + j * kBytes, in_pitch,
                                 out + j * out_pitch + i * kBytes, out_pitch);
    }
  }
  for (std::int64_t j = 0; j < columns; ++j) {
    for (std::int64_t i = j < square_columns ? square_rows : 0; i < rows; ++i) {
      std::memcpy(out + j * out_pitch + i * kBytes, in + i * in_pitch + j * kBytes, kBytes);
    }
  }
}

}  // namespace

void TransposeElements(std::int64_t element_bytes, std::int64_t rows, std::int64_t columns,
                       const std::byte* in, std::int64_t in_pitch, std::byte* out,
                       std::int64_t out_pitch) {
  const auto transpose = element_bytes == 1   ? TransposeAs<std::uint8_t>
                         : element_bytes == 2 ? TransposeAs<std::uint16_t>
                         : element_bytes == 4 ? TransposeAs<std::uint32_t>
                                              : TransposeAs<std::uint64_t>;
  transpose(rows, columns, in, in_pitch, out, out_pitch);
}

}  // namespace ckptest::detail
