#include <rapidcheck/gtest.h>

#include <algorithm>
#include <random>

#include "support/testing.h"
#include "tensor/gather.h"

namespace ckptest::test {
namespace {

// A tensor of [planes, rows, columns] in which each element is its own position, cut into a grid.
detail::Bytes PositionsInTiles(std::int64_t planes, const Shape& row_cuts,
                               const Shape& column_cuts) {
  const Shape shape = {planes, row_cuts.back(), column_cuts.back()};
  std::vector<detail::Tile> tiles;
  for (std::size_t i = 1; i < row_cuts.size(); ++i) {
    for (std::size_t j = 1; j < column_cuts.size(); ++j) {
      const Shape corner = {0, row_cuts[i - 1], column_cuts[j - 1]};
      const Shape extents = {planes, row_cuts[i] - corner[1], column_cuts[j] - corner[2]};
      std::vector<std::uint32_t> values;
      for (std::int64_t line = 0; line < planes * extents[1]; ++line) {
        const std::int64_t row = line / extents[1] * shape[1] + corner[1] + line % extents[1];
        for (std::int64_t column = corner[2]; column < column_cuts[j]; ++column)
          values.push_back(row * shape[2] + column);
      }
      const auto bytes = std::as_bytes(std::span(values));
      tiles.push_back({corner,
                       extents,
                       {detail::OwnedBytes(std::vector(bytes.begin(), bytes.end())), 0,
                        detail::RowMajorStrides(extents)}});
    }
  }
  std::ranges::shuffle(tiles, std::mt19937(1));
  return detail::Assemble(sizeof(std::uint32_t), shape, std::move(tiles));
}

bool ReadsPositions(detail::ByteCursor& cursor, std::int64_t first, std::int64_t count) {
  std::vector<std::uint32_t> values(count);
  cursor.Read(first * 4, std::as_writable_bytes(std::span(values)));
  return std::ranges::all_of(values, [&](std::uint32_t value) { return value == first++; });
}

Shape AnyCuts(int most_parts) {
  Shape cuts = {0, *rc::gen::inRange<std::int64_t>(1, 6)};
  for (int parts = *rc::gen::resize(100, rc::gen::inRange(0, most_parts)); parts > 0; --parts)
    cuts.push_back(cuts.back() + *rc::gen::resize(100, rc::gen::inRange(0, 6)));
  return cuts;
}

RC_GTEST_PROP(Tiles, OfAnyGridGiveAnyRangeInAnyOrder, ()) {
  const std::int64_t planes = *rc::gen::inRange(1, 4);
  const Shape rows = AnyCuts(20);
  const detail::Bytes bytes = PositionsInTiles(planes, rows, AnyCuts(30));
  const std::int64_t size = bytes->size() / 4;
  const auto cursor = bytes->OpenCursor();
  for (int read = 0; read < 8; ++read) {
    const std::int64_t first = *rc::gen::resize(100, rc::gen::inRange<std::int64_t>(0, size));
    RC_ASSERT(ReadsPositions(*cursor, first, 1 + *rc::gen::inRange<std::int64_t>(0, size - first)));
  }
  RC_ASSERT(ReadsPositions(*cursor, 0, size));
}

TEST(Tiles, ThatAreSliversAreReadAheadWithoutLosingARow) {
  Shape columns = {0};
  for (int part = 0; part < 12; ++part) columns.push_back(columns.back() + 3 + part % 2);
  const detail::Bytes bytes = PositionsInTiles(1, {0, 20'000}, columns);
  ASSERT_GT(bytes->size(), 4 * bytes->pattern().task_bytes);
  ASSERT_GT(bytes->pattern().task_bytes, 0);
  const auto cursor = bytes->OpenCursor();
  for (std::int64_t first = 0, size = bytes->size() / 4; first < size; first += 10'007)
    EXPECT_TRUE(ReadsPositions(*cursor, first, std::min<std::int64_t>(10'007, size - first)));
}

}  // namespace
}  // namespace ckptest::test
