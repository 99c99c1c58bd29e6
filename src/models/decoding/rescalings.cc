#include "models/decoding/rescalings.h"

namespace ckptest::detail {
namespace {

// Empty if the groups are in order after all, as most are. Else it has the kernels' slack.
std::vector<std::int32_t> ShuffledGroups(const Decoding& decoding) {
  if (!decoding.group_index) return {};
  const std::int64_t columns = decoding.shape.back();
  const std::int64_t group_count = CeilDivide(columns, decoding.block.columns);
  std::vector<double> stored(columns);
  decoding.group_index->groups.Read(0, stored);
  std::vector<std::int32_t> groups(columns + kKernelSlack);
  bool in_order = true;
  for (std::int64_t column = 0; column < columns; ++column) {
    if (stored[column] < 0 || stored[column] >= static_cast<double>(group_count)) {
      decoding.group_index->refuse(column, stored[column], group_count);
    }
    groups[column] = static_cast<std::int32_t>(stored[column]);
    const std::int64_t place = column - groups[column] * decoding.block.columns;
    in_order = in_order && place >= 0 && place < decoding.block.columns;
  }
  if (in_order) groups.clear();
  return groups;
}

}  // namespace

RescalingReader::RescalingReader(const Decoding& decoding)
    : block_(decoding.block),
      matrix_rows_(decoding.shape.end()[-2]),
      grid_rows_(CeilDivide(matrix_rows_, block_.rows)),
      grid_columns_(CeilDivide(decoding.shape.back(), block_.columns)),
      zeros_(decoding.zeros, 0),
      scales_(decoding.scales, 1),
      offsets_(decoding.offsets, -0.0F),  // Adding +0 would turn -0 into +0.
      groups_(ShuffledGroups(decoding)) {}

Rescaling RescalingReader::At(std::int64_t row, std::int64_t column, std::int64_t count) {
  const std::int64_t grid_row = row / matrix_rows_ * grid_rows_ + row % matrix_rows_ / block_.rows;
  const std::int64_t row_start = grid_row * grid_columns_;
  if (!groups_.empty()) {
    const auto groups = std::span<const std::int32_t>(groups_).subspan(column, count);
    return {zeros_.ForColumns(row_start, grid_columns_, groups),
            scales_.ForColumns(row_start, grid_columns_, groups),
            offsets_.ForColumns(row_start, grid_columns_, groups), 1, 0};
  }
  const std::int64_t phase = column % block_.columns;
  // The rows of a block share their numbers, so a window must not move on within them.
  const std::int64_t first = row_start + column / block_.columns;
  const std::int64_t from = block_.rows > 1 && matrix_rows_ > 1 ? row_start : first;
  const std::int64_t needed = first - from + CeilDivide(phase + count, block_.columns);
  const auto numbers = [&](GridReader& grid) {
    const PerGroup each = grid.At(from, needed);
    return PerGroup{each.numbers + (first - from) * each.step, each.step};
  };
  return {numbers(zeros_), numbers(scales_), numbers(offsets_), block_.columns, phase};
}

}  // namespace ckptest::detail
