#include "measure/rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>

#include "dtypes/dtype_table.h"
#include "dtypes/floats.h"
#include "dtypes/minifloat.h"
#include "measure/value_kernels.h"

namespace ckptest::detail {
namespace {

double RoundedTo(DType dtype, double value) {
  const DTypeInfo& info = Info(dtype);
  std::array<double, 4> block = {value};
  std::array<std::byte, 8> bytes = {};
  const std::span<double> values = std::span(block).first(info.block_values);
  EncodeFloats(dtype, values, bytes.data());
  Decode(dtype, bytes.data(), values);
  return block[0];
}

bool IsRoundingOf(double narrow, double wide, DType dtype, std::optional<DType> then) {
  if (narrow == wide || (std::isnan(narrow) && std::isnan(wide))) return true;
  if (!std::isfinite(narrow) || !std::isfinite(wide)) return false;
  const auto leads_there = [&](double start) {
    const double once = RoundedTo(dtype, start);
    return once == narrow || (then && RoundedTo(*then, once) == narrow);
  };
  // PyTorch and NumPy round a double to F32 first, which now and then lands on a tie.
  return leads_there(wide) || (dtype != DType::kF64 && leads_there(static_cast<float>(wide)));
}

template <class Value>
bool IsEachARounding(std::span<const Value> narrow, std::span<const Value> wide, DType dtype,
                     std::optional<DType> then) {
  return std::equal(narrow.begin(), narrow.end(), wide.begin(),
                    [&](Value n, Value w) { return IsRoundingOf(n, w, dtype, then); });
}

}  // namespace

DType RealTypeOf(DType dtype) {
  if (dtype == DType::kC32) return DType::kF16;
  if (dtype == DType::kC64) return DType::kF32;
  return dtype == DType::kC128 ? DType::kF64 : dtype;
}

bool AreRoundingsOf(std::span<const float> narrow, std::span<const float> wide, DType dtype,
                    std::optional<DType> then) {
  if (const Minifloat format = MinifloatOf(dtype); dtype != DType::kF32 && format.is_signed()) {
    const float min_normal = std::ldexp(1.0F, 1 - format.bias);
    if (RoundsTo(wide, narrow.data(), format.mantissa_bits, min_normal)) return true;
  }
  return IsEachARounding(narrow, wide, dtype, then);
}

bool AreRoundingsOf(std::span<const double> narrow, std::span<const double> wide, DType dtype,
                    std::optional<DType> then) {
  return IsEachARounding(narrow, wide, dtype, then);
}

}  // namespace ckptest::detail
