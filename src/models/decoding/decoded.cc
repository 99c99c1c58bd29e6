#include "models/decoding/decoded.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "dtypes/dtype_table.h"
#include "models/decoding/kernels.h"
#include "models/decoding/windows.h"
#include "tensor/data.h"

namespace ckptest::detail {
namespace {

// The zeros, the scales or the offsets, for one thread.
class GridReader {
 public:
  GridReader(const std::optional<Tensor>& tensor, float neutral) : only_(neutral) {
    if (!tensor) return;
    if (tensor->size() == 1) {
      only_ = *FloatWindow(*tensor).At(0, 1);
    } else {
      window_.emplace(*tensor);
    }
  }

  PerGroup At(std::int64_t first, std::int64_t count) {
    return window_ ? PerGroup{window_->At(first, count), 1} : PerGroup{&only_, 0};
  }

  // A number for each of `columns`, which are indices into the `count` numbers from `first` on.
  PerGroup ForColumns(std::int64_t first, std::int64_t count,
                      std::span<const std::int32_t> columns) {
    if (!window_) return {&only_, 0};
    picked_.resize(CodeReader::kMaxCount + kKernelSlack);
    LookUp(std::span(window_->At(first, count), count), columns.data(), std::ssize(columns),
           picked_.data());
    return {picked_.data(), 1};
  }

 private:
  std::optional<FloatWindow> window_;
  float only_;
  std::vector<float> picked_;
};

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

class DecodingCursor final : public ByteCursor {
 public:
  DecodingCursor(const Decoding& decoding, std::int64_t values)
      : block_(decoding.block),
        columns_(decoding.shape.back()),
        matrix_rows_(decoding.shape.end()[-2]),
        grid_rows_(CeilDivide(matrix_rows_, block_.rows)),
        grid_columns_(CeilDivide(columns_, block_.columns)),
        codes_(decoding.codes, values / columns_, columns_),
        zeros_(decoding.zeros, 0),
        scales_(decoding.scales, 1),
        offsets_(decoding.offsets, -0.0F),  // Adding +0 would turn -0 into +0.
        groups_(ShuffledGroups(decoding)) {}

  void Read(std::int64_t offset, std::span<std::byte> bytes) override {
    std::span<float> out(reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float));
    const std::int64_t first = offset / std::int64_t{sizeof(float)};
    for (std::int64_t row = first / columns_, column = first % columns_; !out.empty();) {
      const std::int64_t count =
          std::min({std::ssize(out), columns_ - column, CodeReader::kMaxCount});
      Rescale(codes_.At(row, column, count), RescalingOf(row, column, count), out.first(count));
      out = out.subspan(count);
      column += count;
      if (column == columns_) {
        column = 0;
        ++row;
      }
    }
  }

 private:
  Rescaling RescalingOf(std::int64_t row, std::int64_t column, std::int64_t count) {
    const std::int64_t grid_row =
        row / matrix_rows_ * grid_rows_ + row % matrix_rows_ / block_.rows;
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

  Block block_;
  std::int64_t columns_;
  std::int64_t matrix_rows_;
  std::int64_t grid_rows_;
  std::int64_t grid_columns_;
  CodeReader codes_;
  GridReader zeros_;
  GridReader scales_;
  GridReader offsets_;
  std::vector<std::int32_t> groups_;
};

Nesting NestingOf(const Decoding& decoding) {
  constexpr std::int64_t kWindowBytes = 512 << 10;
  Nesting parts = BytesOf(decoding.codes.stored)->nesting();
  for (const std::optional<Tensor>& part : {decoding.zeros, decoding.scales, decoding.offsets}) {
    if (part) parts = Nesting::Both(parts, BytesOf(*part)->nesting());
  }
  return parts.UnderView(kWindowBytes);
}

class DecodingSource final : public ByteSource {
 public:
  DecodingSource(Decoding decoding, std::int64_t values)
      : decoding_(std::move(decoding)), values_(values), nesting_(NestingOf(decoding_)) {}

  Nesting nesting() const override { return nesting_; }
  std::int64_t size() const override { return values_ * std::int64_t{sizeof(float)}; }

  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<DecodingCursor>(decoding_, values_);
  }

  // A task should span what the codes' source gathers at once.
  ReadPattern pattern() const override {
    const ByteSource& stored = *BytesOf(decoding_.codes.stored);
    ReadPattern pattern = stored.pattern();
    if (pattern.task_bytes > 0) {
      const auto growth = static_cast<std::uint64_t>(CeilDivide(size(), stored.size()));
      pattern.task_bytes *= static_cast<std::int64_t>(std::bit_ceil(growth));
    }
    return pattern;
  }

 private:
  Decoding decoding_;
  std::int64_t values_;
  Nesting nesting_;
};

}  // namespace

Tensor Decoded(Decoding decoding) {
  TensorData data = {.dtype = DType::kF32, .shape = decoding.shape};
  const std::int64_t values = ElementCount(data.shape).value();
  decoding.block.columns = std::min(decoding.block.columns, data.shape.back());
  data.bytes = values == 0 ? OwnedBytes(std::vector<std::byte>())
                           : std::make_shared<DecodingSource>(std::move(decoding), values);
  return MakeTensor(std::move(data));
}

Shape GridOf(Shape shape, Block block) {
  shape.end()[-2] = CeilDivide(shape.end()[-2], block.rows);
  shape.back() = CeilDivide(shape.back(), block.columns);
  return shape;
}

Tensor Relabelled(const Tensor& tensor, DType dtype) {
  return MakeTensor({.dtype = dtype, .shape = tensor.shape(), .bytes = BytesOf(tensor)});
}

Tensor Constant(float value) { return Tensor::From({}, std::span(&value, 1)); }

}  // namespace ckptest::detail
