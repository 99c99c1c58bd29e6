// The decoder against its formula, one value at a time, at sizes that cross its vectors, pieces and
// windows, on every SIMD target.
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "dtypes/floats.h"
#include "models/decoding/decoded.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using detail::CeilDivide;
using detail::Packing;

struct DecodingTrial {
  DType type;
  int bits;
  Packing packing;
  Shape shape;  // Of a stack of matrices.
  detail::ScaleBlock block;
  bool shuffled = false;

  std::int64_t RowBytes() const {
    if (packing == Packing::kAwq) return 4 * shape[2];
    if (packing == Packing::kWholeWords) return 4 * CeilDivide(shape[2], 32 / bits);
    return CeilDivide(shape[2] * bits, 8);
  }

  std::int64_t FirstBit(std::int64_t row, std::int64_t column) const {
    const std::int64_t start = 8 * RowBytes() * (packing == Packing::kAwq ? row / 8 : row);
    if (packing == Packing::kAwq) return start + 32 * column + 4 * (row % 8 / 2 + row % 2 * 4);
    if (packing == Packing::kHighFirst) return start + 4 * (column ^ 1);
    if (packing == Packing::kLowFirst) return start + column * bits;
    return start + column / (32 / bits) * 32 + column % (32 / bits) * bits;
  }

  float CodeAt(const std::vector<std::uint8_t>& bytes, std::int64_t row,
               std::int64_t column) const {
    std::uint32_t code = 0;
    for (std::int64_t i = 0, bit = FirstBit(row, column); i < bits; ++i, ++bit) {
      code |= (bytes[bit / 8] >> bit % 8 & 1U) << i;
    }
    if (type == DType::kU8) return static_cast<float>(code);
    if (type == DType::kI8) return static_cast<std::int8_t>(code);
    return detail::FloatOfBits(type, code);
  }
};

void ExpectTheFormula(const DecodingTrial& trial) {
  std::mt19937 random(trial.bits);
  const std::int64_t rows = trial.shape[0] * trial.shape[1];
  const std::int64_t columns = trial.shape[2];
  std::vector<std::uint8_t> bytes(trial.RowBytes() *
                                  (trial.packing == Packing::kAwq ? rows / 8 : rows));
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random());
  const Shape grid = detail::GridOf(trial.shape, trial.block);
  std::vector<std::int32_t> groups(columns);
  for (std::int64_t i = 0; i < columns; ++i) {
    groups[i] =
        static_cast<std::int32_t>(trial.shuffled ? random() % grid[2] : i / trial.block.columns);
  }
  detail::Decoding decoding = {
      {Tensor::From({std::ssize(bytes)}, bytes), trial.type, trial.bits, trial.packing},
      trial.shape,
      trial.block,
      Gaussian(grid, 1),
      Gaussian(grid, 2, DType::kBF16),
      Gaussian(grid, 3, DType::kF16)};
  if (trial.shuffled) decoding.group_index = {Tensor::From({columns}, groups), nullptr};

  const std::vector<double> zeros = Values(*decoding.zeros);
  const std::vector<double> scales = Values(*decoding.scales);
  const std::vector<double> offsets = Values(*decoding.offsets);
  std::vector<float> expected;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t grid_row =
        row / trial.shape[1] * grid[1] + row % trial.shape[1] / trial.block.rows;
    for (std::int64_t column = 0; column < columns; ++column) {
      const std::int64_t at = grid_row * grid[2] + groups[column];
      const volatile float product =  // So that no multiply-add is fused.
          (trial.CodeAt(bytes, row, column) - static_cast<float>(zeros[at])) *
          static_cast<float>(scales[at]);
      expected.push_back(product + static_cast<float>(offsets[at]));
    }
  }
  const Tensor decoded = detail::Decoded(decoding);
  ForEachSimdTarget([&] {
    for (const std::size_t first : {std::size_t{0}, expected.size() / 2 + 3}) {
      std::vector<double> values(expected.size() - first);
      decoded.Read(static_cast<std::int64_t>(first), values);
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (values[i] == expected[first + i]) continue;
        ASSERT_TRUE(std::isnan(values[i]) && std::isnan(expected[first + i]))
            << trial.type << ' ' << trial.bits << " bits, at " << first + i;
      }
    }
  });
}

TEST(Decoded, UnpacksEveryWidth) {
  for (int bits = 1; bits <= 8; ++bits) {
    ExpectTheFormula({DType::kU8, bits, Packing::kLowFirst, {1, 3, 2101}, {1, 37}});
    ExpectTheFormula({DType::kU8, bits, Packing::kWholeWords, {2, 3, 71}, {1, 32}});
  }
  ExpectTheFormula({DType::kU8, 4, Packing::kAwq, {1, 16, 2050}, {1, 128}});
}

TEST(Decoded, KnowsEveryCodeOfEveryType) {
  for (const DType type : {DType::kI8, DType::kF8_E4M3, DType::kF8_E5M2, DType::kF8_E4M3FNUZ}) {
    ExpectTheFormula({type, 8, Packing::kLowFirst, {2, 5, 601}, {2, 128}});
  }
  ExpectTheFormula({DType::kF4, 4, Packing::kLowFirst, {1, 3, 208}, {1, 16}});
  ExpectTheFormula({DType::kF4, 4, Packing::kHighFirst, {1, 1, 4099}, {1, 64}});
}

TEST(Decoded, FollowsAGroupIndexOfAnySize) {
  for (const std::int64_t groups : {1, 3, 8, 15, 17, 32, 33, 64, 65, 300}) {
    ExpectTheFormula({DType::kU8, 4, Packing::kLowFirst, {1, 2, 7 * groups}, {1, 7}, true});
  }
}

TEST(Decoded, CrossesItsWindows) {
  ExpectTheFormula({DType::kU8, 7, Packing::kLowFirst, {1, 37, 2503}, {2, 2}});
  ExpectTheFormula({DType::kU8, 4, Packing::kAwq, {1, 56, 2503}, {1, 5}});
  ExpectTheFormula({DType::kI8, 8, Packing::kLowFirst, {1, 9, 2100}, {1, 1}});
}

}  // namespace
}  // namespace ckptest::test
