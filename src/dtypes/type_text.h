// The wording of a tensor's type, and of a place in it.
#pragma once

#include <cstdint>
#include <string>

#include "ckptest/tensor.h"

namespace ckptest::detail {

std::string TypeText(DType dtype, const Shape& shape);  // "BF16[4096,11008]"

// The coordinates of a row-major value position: "[17,2040]", "[3].imag".
std::string PositionText(DType dtype, const Shape& shape, std::int64_t position);

}  // namespace ckptest::detail
