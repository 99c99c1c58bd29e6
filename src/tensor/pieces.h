// Decodes a chunk a piece at a time, so that the values stay in the L1 cache.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "dtypes/dtype_table.h"
#include "tensor/scan.h"

namespace ckptest::detail {

inline constexpr std::int64_t kPieceValues = 2048;

// Holds one piece of one input. For Value = float, the dtype needs Info().to_float.
template <class Value>
class PieceDecoder {
 public:
  PieceDecoder(DType dtype, std::span<const std::byte> bytes) : info_(Info(dtype)), bytes_(bytes) {}

  // At most kPieceValues values, whole blocks, counted from the start of the bytes.
  std::span<const Value> At(std::int64_t first, std::int64_t count) {
    const std::byte* in = bytes_.data() + info_.BytesOf(first);
    const auto size = static_cast<std::size_t>(count);
    if (IsNative()) return {reinterpret_cast<const Value*>(in), size};
    Decode(info_.dtype, in, std::span(values_).first(size));
    return {values_.data(), size};
  }

 private:
  bool IsNative() const {
    return (std::is_same_v<Value, float> && info_.dtype == DType::kF32) ||
           (std::is_same_v<Value, double> && info_.dtype == DType::kF64);
  }

  const DTypeInfo& info_;
  std::span<const std::byte> bytes_;
  alignas(64) std::array<Value, kPieceValues> values_;
};

// Calls visit(first, values) for each piece of the chunk's only input; `first` counts from the
// start of the tensor.
template <class Value, class Visit>
void ForEachPiece(DType dtype, const Chunk& chunk, const Visit& visit) {
  PieceDecoder<Value> decoder(dtype, chunk.bytes[0]);
  for (std::int64_t at = 0; at < chunk.count; at += kPieceValues) {
    visit(chunk.first + at, decoder.At(at, std::min(kPieceValues, chunk.count - at)));
  }
}

// The same in floats where they hold the dtype exactly, and else in doubles.
template <class Visit>
void ForEachPieceOfAnyType(DType dtype, const Chunk& chunk, const Visit& visit) {
  if (Info(dtype).to_float != nullptr) return ForEachPiece<float>(dtype, chunk, visit);
  ForEachPiece<double>(dtype, chunk, visit);
}

// The same for two inputs: visit(first, left, right).
template <class Value, class Visit>
void ForEachPiecePair(DType left, DType right, const Chunk& chunk, const Visit& visit) {
  PieceDecoder<Value> right_decoder(right, chunk.bytes[1]);
  ForEachPiece<Value>(left, chunk, [&](std::int64_t first, std::span<const Value> values) {
    visit(first, values, right_decoder.At(first - chunk.first, std::ssize(values)));
  });
}

}  // namespace ckptest::detail
