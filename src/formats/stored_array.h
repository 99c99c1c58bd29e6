// An array as PyTorch and NumPy store it: a strided view of some bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"
#include "io/region.h"
#include "tensor/data.h"

namespace ckptest::detail {

struct ElementType {
  DType dtype = DType::kUnknown;
  int bytes = 0;  // 0 if that is unknown too.

  bool operator==(const ElementType&) const = default;
};

// Of a name that PyTorch or ml_dtypes gives a type: "bfloat16", "float8_e4m3fn".
ElementType ElementTypeNamed(std::string_view name);

// One F4 element of PyTorch's is a pair of values, so the last axis doubles.
Shape LogicalShape(DType dtype, Shape shape);

struct StoredArray {
  ElementType type = {};
  Shape shape = {};
  Region storage = {};
  std::int64_t offset = 0;                 // In elements, as the strides are.
  std::vector<std::int64_t> strides = {};  // One for each axis.
  bool big_endian = false;
  bool conjugated = false;
  bool negated = false;
  // If set, it cannot be read because it is this, such as "a sparse tensor".
  std::string unsupported = {};
  std::optional<NotDense> not_dense = {};
};

// Throws ArtifactError, about tensor `name` of `where`, if the shape is absurd or over the limit.
void RequireSoundShape(const Shape& shape, const Region& where, std::string_view name,
                       const OpenOptions& options);

// Throws likewise unless every element lies within the storage.
void RequireWithinStorage(const StoredArray& array, const Region& where, std::string_view name);

// These take an array that has passed both checks. Its values come out little-endian, with their
// signs applied.
StridedLayout LayoutOf(const StoredArray& array);
TensorData TensorOf(const StoredArray& array, const Region& where, std::string_view name);

// A tensor that opens, and throws when it is read.
TensorData UnsupportedTensor(DType dtype, Shape shape, const Region& where, std::string_view name,
                             std::string_view what_it_is);

}  // namespace ckptest::detail
