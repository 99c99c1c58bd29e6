// One row for each dtype: its geometry and its decoder. Every type is stored in blocks; those of a
// plain type hold one element.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "ckptest/dtype.h"
#include "ckptest/tensor.h"
#include "dtypes/exact_value.h"

namespace ckptest::detail {

enum class DTypeKind { kUnknown, kFloat, kComplex, kInteger, kBool, kQuantised };

// Decodes `blocks` blocks, which need not be aligned in memory.
template <class Value>
using Decoder = void (*)(const std::byte* in, std::int64_t blocks, Value* out);

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  DTypeKind kind;
  int block_values;  // A power of two, at most kMaxBlockValues. A complex element is two values.
  int block_bytes;
  int ggml_id;                          // -1 if ggml has no such type.
  Decoder<float> to_float;              // Null if a float cannot hold every value exactly.
  Decoder<double> to_double = nullptr;  // Null if to_float serves.

  std::int64_t BytesOf(std::int64_t values) const { return values / block_values * block_bytes; }
  int values_per_element() const { return kind == DTypeKind::kComplex ? 2 : 1; }
};

inline constexpr int kMaxBlockValues = 256;

const DTypeInfo& Info(DType dtype);
std::span<const DTypeInfo> AllDTypes();
std::optional<DType> FindDType(std::string_view exact_name);
std::optional<DType> DTypeOfGgmlId(std::int64_t id);

// Nullopt if a dimension is negative or the product is absurd (over 2^56).
std::optional<std::int64_t> ElementCount(const Shape& shape);

// Nullopt as above, or if the values do not fill whole blocks (for quantised types, in each row).
std::optional<std::int64_t> StorageBytes(DType dtype, const Shape& shape);

// Decode as many values as `out` holds, a whole number of blocks. The first needs Info().to_float.
void Decode(DType dtype, const std::byte* in, std::span<float> out);
void Decode(DType dtype, const std::byte* in, std::span<double> out);
void Decode(DType dtype, const std::byte* in, std::span<ExactValue> out);

}  // namespace ckptest::detail
