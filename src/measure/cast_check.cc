#include "measure/cast_check.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "dtypes/floats.h"
#include "dtypes/minifloat.h"
#include "measure/value_kernels.h"
#include "tensor/pieces.h"

namespace ckptest::detail {
namespace {

DType RealTypeOf(DType dtype) {
  if (dtype == DType::kC32) return DType::kF16;
  if (dtype == DType::kC64) return DType::kF32;
  return dtype == DType::kC128 ? DType::kF64 : dtype;
}

bool CanBeCasts(DType left, DType right) {
  const DTypeKind kind = Info(left).kind;
  return left != right && kind == Info(right).kind &&
         (kind == DTypeKind::kFloat || kind == DTypeKind::kComplex);
}

double RoundedTo(DType dtype, double value) {
  const DTypeInfo& info = Info(dtype);
  std::array<double, 4> block = {value};
  std::array<std::byte, 8> bytes = {};
  const std::span<double> values = std::span(block).first(info.block_values);
  EncodeFloats(dtype, values, bytes.data());
  Decode(dtype, bytes.data(), values);
  return block[0];
}

bool IsRoundingOf(double narrow, DType dtype, double wide) {
  if (narrow == wide || (std::isnan(narrow) && std::isnan(wide))) return true;
  if (!std::isfinite(narrow) || !std::isfinite(wide)) return false;
  // PyTorch and NumPy round a double to F32 first, which now and then lands on a tie.
  return RoundedTo(dtype, wide) == narrow ||
         (dtype != DType::kF64 && RoundedTo(dtype, static_cast<float>(wide)) == narrow);
}

template <class Value>
bool AreRoundingsOf(std::span<const Value> narrow, DType dtype, std::span<const Value> wide) {
  if constexpr (std::is_same_v<Value, float>) {
    if (const Minifloat format = MinifloatOf(dtype); dtype != DType::kF32 && format.is_signed()) {
      const float min_normal = std::ldexp(1.0F, 1 - format.bias);
      if (RoundsTo(wide, narrow.data(), format.mantissa_bits, min_normal)) return true;
    }
  }
  return std::equal(narrow.begin(), narrow.end(), wide.begin(),
                    [&](Value n, Value w) { return IsRoundingOf(n, dtype, w); });
}

// Whether `dtype` holds every value of `other`, so that a cast to it rounds nothing. The check in
// the other direction then covers that case.
bool HoldsAllOf(DType dtype, DType other) {
  return dtype == DType::kF64 || (dtype == DType::kF32 && other != DType::kF64);
}

}  // namespace

CastCheck::CastCheck(DType actual, DType reference)
    : actual_(RealTypeOf(actual)),
      reference_(RealTypeOf(reference)),
      actual_is_rounded_(CanBeCasts(actual, reference) && !HoldsAllOf(actual_, reference_)),
      reference_is_rounded_(CanBeCasts(actual, reference) && !HoldsAllOf(reference_, actual_)) {}

void CastCheck::Absorb(const Chunk& chunk) {
  if (!holds()) return;
  const auto check = [&](std::int64_t, auto actual, auto reference) {
    actual_is_rounded_ = actual_is_rounded_ && AreRoundingsOf(actual, actual_, reference);
    reference_is_rounded_ = reference_is_rounded_ && AreRoundingsOf(reference, reference_, actual);
  };
  if (actual_ == DType::kF64 || reference_ == DType::kF64) {
    ForEachPiecePair<double>(actual_, reference_, chunk, check);
  } else {
    ForEachPiecePair<float>(actual_, reference_, chunk, check);
  }
}

void CastCheck::Merge(const CastCheck& later) {
  actual_is_rounded_ = actual_is_rounded_ && later.actual_is_rounded_;
  reference_is_rounded_ = reference_is_rounded_ && later.reference_is_rounded_;
}

}  // namespace ckptest::detail
