// One thread's reader of the zeros, scales and offsets of a Decoding.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "models/decoding/decoded.h"
#include "models/decoding/kernels.h"
#include "models/decoding/windows.h"

namespace ckptest::detail {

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

class RescalingReader {
 public:
  explicit RescalingReader(const Decoding& decoding);

  // For at most CodeReader::kMaxCount values of one row. It is valid until the next call.
  Rescaling At(std::int64_t row, std::int64_t column, std::int64_t count);

 private:
  ScaleBlock block_;
  std::int64_t matrix_rows_;
  std::int64_t grid_rows_;
  std::int64_t grid_columns_;
  GridReader zeros_;
  GridReader scales_;
  GridReader offsets_;
  std::vector<std::int32_t> groups_;
};

}  // namespace ckptest::detail
