// Row-major bytes out of storage that is laid out otherwise: strided, or in several boxes.
#pragma once

#include <cstdint>
#include <vector>

#include "ckptest/tensor.h"
#include "io/byte_source.h"

namespace ckptest::detail {

// Element [i, j, ...] is element `offset + i * strides[0] + j * strides[1] ...` of `storage`.
// Strides are not negative, and the caller has checked that every element lies in the storage.
struct StridedLayout {
  Bytes storage;
  std::int64_t offset = 0;
  std::vector<std::int64_t> strides;
};

std::vector<std::int64_t> RowMajorStrides(const Shape& shape);
bool IsRowMajor(const Shape& shape, const std::vector<std::int64_t>& strides);

// A row-major layout costs nothing: it gives a Subrange of the storage.
Bytes Gather(int element_bytes, const Shape& shape, StridedLayout layout);

// A box of a larger tensor, with its first element at `corner`.
struct Tile {
  Shape corner;
  Shape shape;
  StridedLayout layout;
};

// The caller has checked that the tiles cover `shape` exactly once. Empty ones are allowed.
Bytes Assemble(int element_bytes, const Shape& shape, std::vector<Tile> tiles);

}  // namespace ckptest::detail
