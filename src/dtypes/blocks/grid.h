// A table of lattice points, unpacked at compile time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace ckptest::detail {

template <std::size_t kWidth, std::size_t kPoints>
using Grid = std::array<std::array<std::int8_t, kWidth>, kPoints>;

// Each word holds a point's kWidth coordinates as indices into `levels`, the first lowest.
template <std::size_t kWidth, std::size_t kPoints>
constexpr Grid<kWidth, kPoints> UnpackGrid(const std::array<std::int8_t, 8>& levels,
                                           const std::array<std::uint16_t, kPoints>& words) {
  constexpr std::size_t kBits = 16 / kWidth;
  Grid<kWidth, kPoints> grid{};
  for (std::size_t point = 0; point < kPoints; ++point) {
    for (std::size_t i = 0; i < kWidth; ++i) {
      grid[point][i] = levels[(words[point] >> (i * kBits)) % (1U << kBits)];
    }
  }
  return grid;
}

}  // namespace ckptest::detail
