// A tensor is a dtype, a shape and a way to get the values. It is lazy, immutable, cheap to copy
// and safe to share between threads. A view reads nothing until something measures it:
//
//   const Tensor merged_in = merged.at("q.weight") - base.at("q.weight");
//   EXPECT_THAT(merged_in, TensorNear(scale * MatMul(lora_b, lora_a), {.relerr = 1e-3}));
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ckptest/dtype.h"
#include "ckptest/error.h"

namespace ckptest {

namespace detail {
struct Access;
struct TensorData;
}  // namespace detail

// Row-major in every format: GGUF's dimensions are reversed.
using Shape = std::vector<std::int64_t>;

// An axis may be negative, counting from the last. Arguments that do not fit throw UsageError.
class Tensor {
 public:
  // Holds nothing. It can be assigned to; any other use throws UsageError.
  Tensor() = default;

  // An F64 tensor.
  Tensor(Shape shape, std::vector<double> values);

  // Copies a range of floats, integers or bools, and keeps their type. A braced list is F64.
  template <class Range = std::initializer_list<double>>
  static Tensor From(Shape shape, const Range& values);

  // Copies little-endian, row-major bytes of any dtype, quantised blocks included.
  static Tensor FromBytes(DType dtype, Shape shape, std::span<const std::byte> bytes);

  // As FromBytes, without the copy. The bytes must outlive the tensor and its views.
  static Tensor Borrow(DType dtype, Shape shape, std::span<const std::byte> bytes);

  DType dtype() const;
  Shape shape() const;

  // How the values are stored: the dtype's name ("BF16", "Q4_K"), or the scheme that Dequantized
  // has undone ("gptq-4", "nvfp4"). Rearranging views keep it, and so does a Cast that loses
  // little.
  std::string encoding() const;

  // How many values Read gives: two for each complex element.
  std::int64_t size() const;

  // The value of a tensor that has exactly one.
  double item() const;

  // Decodes the values from position `first` on, in row-major order, until `out` is full.
  void Read(std::int64_t first, std::span<double> out) const;
  void Read(std::int64_t first, std::span<float> out) const;  // Rounded to nearest even.

  // Rearranging views keep the dtype, unless they cut through quantised blocks: then it is F32.
  Tensor Transposed() const;           // Swaps the last two axes.
  Tensor Reshaped(Shape shape) const;  // One dimension may be -1.
  Tensor Permuted(std::vector<int> axes) const;
  Tensor Slice(int axis, std::int64_t begin, std::int64_t end) const;

  // Takes a fused matrix apart: it is `groups` groups in turn, each holding rows[i] rows of part i.
  //
  //   const auto qkv = fused.SplitRows(kv_heads, {queries_per_group * head, head, head});
  std::vector<Tensor> SplitRows(std::int64_t groups, std::vector<std::int64_t> rows) const;

  // Converts to a float type, rounding to nearest even.
  Tensor Cast(DType dtype) const;

  // An F64 tensor of `function` of each value. The function runs later, on several threads at once.
  Tensor Map(std::function<double(double)> function) const;

  // Reads or computes the values now, and keeps them, in the same dtype. This ends a lazy chain, of
  // which a very long or much repeated one is refused:
  //
  //   for (int step = 0; step < steps; ++step) w = (w - lr * MatMul(hessian, w)).InMemory();
  Tensor InMemory() const;

 private:
  friend struct detail::Access;

  template <class T>
  static constexpr DType DTypeOf();

  std::shared_ptr<const detail::TensorData> data_;
};

// Undoes SplitRows.
Tensor JoinRows(std::int64_t groups, const std::vector<Tensor>& parts);

// Arithmetic is lazy and in double. Shapes must be equal: nothing broadcasts.
Tensor operator+(const Tensor& left, const Tensor& right);
Tensor operator-(const Tensor& left, const Tensor& right);
Tensor operator-(const Tensor& tensor);
Tensor operator*(double factor, const Tensor& tensor);
Tensor operator*(const Tensor& tensor, double factor);

// The product of two matrices, computed a few rows at a time and never held whole.
Tensor MatMul(const Tensor& left, const Tensor& right);

// Prints the dtype and the shape, and reads nothing.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

template <class T>
constexpr DType Tensor::DTypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "use Tensor::FromBytes for this type");
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBOOL;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::kF32 : DType::kF64;
  } else {
    constexpr DType kSigned[] = {DType::kI8, DType::kI16, DType::kI32, DType::kI64};
    constexpr DType kUnsigned[] = {DType::kU8, DType::kU16, DType::kU32, DType::kU64};
    return (std::is_signed_v<T> ? kSigned : kUnsigned)[std::countr_zero(sizeof(T))];
  }
}

template <class Range>
Tensor Tensor::From(Shape shape, const Range& values) {
  using Value = std::iter_value_t<decltype(std::begin(values))>;
  using Stored = std::conditional_t<std::is_same_v<Value, bool>, std::uint8_t, Value>;
  const std::vector<Stored> contiguous(std::begin(values), std::end(values));
  return FromBytes(DTypeOf<Value>(), std::move(shape), std::as_bytes(std::span(contiguous)));
}

}  // namespace ckptest
