#include "torch/conversion.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>

#include "dtypes/dtype_table.h"
#include "dtypes/floats.h"
#include "measure/value_stats.h"
#include "tensor/pieces.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

bool IsComplexType(DType dtype) { return Info(dtype).kind == DTypeKind::kComplex; }

// FP8 and below: such tensors are all but always stored beside a scale.
bool IsTinyFloat(DType dtype) {
  const DTypeInfo& info = Info(dtype);
  return info.kind == DTypeKind::kFloat && info.block_bytes <= info.block_values;
}

DType ComponentOf(DType dtype) {
  if (dtype == DType::kC32) return DType::kF16;
  if (dtype == DType::kC64) return DType::kF32;
  return dtype == DType::kC128 ? DType::kF64 : dtype;
}

// What libtorch stores for `value`. It reaches the narrow types by way of float32.
double StoredAs(DType float_type, double value) {
  if (float_type == DType::kF64) return value;
  const double single = static_cast<float>(value);
  if (float_type == DType::kF32) return single;
  std::array<std::byte, 2> bits = {};
  EncodeFloats(float_type, {&single, 1}, bits.data());
  return FloatOfBits(float_type, std::to_integer<std::uint32_t>(bits[0]) |
                                     std::to_integer<std::uint32_t>(bits[1]) << 8);
}

bool IsInIntegerRange(DType dtype, ExactValue value) {
  if (dtype == DType::kBOOL) return value >= 0 && value <= 1;
  const double span = std::ldexp(1.0, 8 * Info(dtype).block_bytes);
  if (Name(dtype).starts_with('U')) return value >= 0 && value < span;
  return value >= -span / 2 && value < span / 2;
}

bool Survives(DType to, ExactValue value) {
  const double nearest = value.nearest();
  if (HoldsWholeNumbers(to)) return nearest == std::trunc(nearest) && IsInIntegerRange(to, value);
  return !std::isfinite(nearest) || std::isfinite(StoredAs(ComponentOf(to), nearest));
}

// The extremes come from a SIMD pass, and settle nearly every chunk.
bool ExtremesShowNoLoss(DType from, DType to, const Chunk& chunk) {
  if (HoldsWholeNumbers(to)) return false;
  ValueStats stats{.dtype = from};
  stats.Absorb(chunk);
  return Survives(to, stats.min) && Survives(to, stats.max);
}

struct Disagreements {
  DType left;
  DType right;
  DType to;
  Offenders found = {};

  bool Agree(ExactValue a, ExactValue b) const {
    if (a == b || (std::isnan(a.nearest()) && std::isnan(b.nearest()))) return true;
    if (HoldsWholeNumbers(to)) return false;
    return StoredAs(ComponentOf(to), a.nearest()) == StoredAs(ComponentOf(to), b.nearest());
  }

  void Absorb(const Chunk& chunk) {
    const std::span<const std::byte> a = chunk.bytes[0], b = chunk.bytes[1];
    if (left == right && std::memcmp(a.data(), b.data(), a.size()) == 0) return;
    ForEachPiecePair<ExactValue>(left, right, chunk, [&](std::int64_t first, auto x, auto y) {
      for (std::int64_t i = 0; i < std::ssize(x); ++i) {
        if (!Agree(x[i], y[i])) found.Add(first + i, x[i], y[i]);
      }
    });
  }

  void Merge(const Disagreements& later) { found.Merge(later.found); }
};

}  // namespace

bool HoldsWholeNumbers(DType dtype) {
  return Info(dtype).kind == DTypeKind::kInteger || Info(dtype).kind == DTypeKind::kBool;
}

std::optional<std::string> ForbiddenConversion(DType from, DType to) {
  if (from == to) return std::nullopt;
  if (IsComplexType(from) && !IsComplexType(to)) {
    return Cat("is complex (", Name(from), "), and the module's ", Name(to),
               " would lose the imaginary part");
  }
  if (IsTinyFloat(from)) {
    return Cat("is ", Name(from), ", and would become ", Name(to),
               " unscaled; multiply it by its scale, or Cast() it if it has none");
  }
  return std::nullopt;
}

void Offenders::Add(std::int64_t position, ExactValue found, ExactValue against) {
  Merge({.count = 1, .first = position, .value = found, .other = against});
}

void Offenders::Merge(const Offenders& later) {
  if (count == 0) {
    *this = later;
  } else {
    count += later.count;
  }
}

void ConversionLosses::Absorb(const Chunk& chunk) {
  if (from == to || ExtremesShowNoLoss(from, to, chunk)) return;
  ForEachPiece<ExactValue>(from, chunk, [&](std::int64_t first, auto values) {
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      if (!Survives(to, values[i])) lost.Add(first + i, values[i]);
    }
  });
}

Offenders FindDisagreements(const Tensor& left, const Tensor& right, DType to) {
  return ScanOne({left, right}, Disagreements{left.dtype(), right.dtype(), to}).found;
}

}  // namespace ckptest::detail
