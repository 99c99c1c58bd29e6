// Whether values are other values, rounded to nearest even.
#pragma once

#include <optional>
#include <span>

#include "ckptest/dtype.h"

namespace ckptest::detail {

// F32 for C64, and so on. Any other type is its own.
DType RealTypeOf(DType dtype);

// Whether each narrow value is the wide one, or that rounded to `dtype`, or that rounded once more,
// to `then`. NaN is a rounding of NaN. Infinity is none of a finite value, though overflow gives
// it.
bool AreRoundingsOf(std::span<const float> narrow, std::span<const float> wide, DType dtype,
                    std::optional<DType> then = {});
bool AreRoundingsOf(std::span<const double> narrow, std::span<const double> wide, DType dtype,
                    std::optional<DType> then = {});

}  // namespace ckptest::detail
