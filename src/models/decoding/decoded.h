// The one formula behind every scheme: value = (code - zero) * scale + offset. A scheme only says
// where its four parts lie:
//
//   const Tensor weight = Decoded({.codes = {.stored = packed, .type = DType::kF4, .bits = 4},
//                                  .shape = {rows, columns},
//                                  .block = {1, 32},
//                                  .scales = Relabelled(scale_bytes, DType::kF8_E8M0)});
//
// The parts are tensors, so they may be views, or be decoded themselves, as packed zero points and
// quantised scales are.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "ckptest/tensor.h"
#include "models/decoding/codes.h"

namespace ckptest::detail {

// How many rows and columns of a matrix share a scale. The last blocks may be ragged.
struct ScaleBlock {
  static constexpr std::int64_t kAll = std::int64_t{1} << 60;

  std::int64_t rows = kAll;
  std::int64_t columns = kAll;
};

// Each column's group, where it is not column / block.columns.
struct GroupIndex {
  Tensor groups;
  // Throws. The index is too large to check when a checkpoint is listed, so reading does that.
  std::function<void(std::int64_t column, double group, std::int64_t groups)> refuse;
};

struct Decoding {
  Codes codes;
  Shape shape;  // A matrix or a stack of them. It has two axes at least.
  ScaleBlock block = {};
  // Each has one value for all, or one for each block of each matrix, in row-major order.
  std::optional<Tensor> zeros = {};
  std::optional<Tensor> scales = {};
  std::optional<Tensor> offsets = {};
  std::optional<GroupIndex> group_index = {};
};

// A lazy F32 tensor. The caller has checked that the sizes of the parts fit the shape.
Tensor Decoded(Decoding decoding);

// What Decoded made the tensor from. Null if it did not, or if a view has since moved or left out
// values. It lasts as long as the tensor.
const Decoding* DecodingOf(const Tensor& tensor);

// The same for a view that is the transpose of such a tensor.
const Decoding* DecodingOfTransposed(const Tensor& tensor);

// `shape` with its last two axes counted in blocks.
Shape GridOf(Shape shape, ScaleBlock block);

// The same bytes as another type of the same size.
Tensor Relabelled(const Tensor& tensor, DType dtype);

Tensor Constant(float value);

inline std::int64_t CeilDivide(std::int64_t count, std::int64_t by) {
  return (count + by - 1) / by;
}

}  // namespace ckptest::detail
