#include "dtypes/exact_value.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <string>

#include "text/text.h"

namespace ckptest::detail {

std::string FigureBeside(ExactValue value, ExactValue other) {
  const bool is_integer = value.nearest() == std::trunc(value.nearest()) &&
                          value >= std::numeric_limits<std::int64_t>::min() && value <= 0x1p64;
  if (!is_integer || (value.rest() == 0 && other.rest() == 0)) {
    return FigureBeside(value.nearest(), other.nearest());
  }
  if (value == 0x1p64) return "18446744073709551616";  // The float beside the largest U64.
  return value < 0 ? Cat(value.As<std::int64_t>()) : Cat(value.As<std::uint64_t>());
}

}  // namespace ckptest::detail
