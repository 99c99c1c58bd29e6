// The order in which people expect names.
#pragma once

#include <string_view>

namespace ckptest::detail {

inline bool IsDigit(char letter) { return letter >= '0' && letter <= '9'; }

// Compares runs of digits as numbers, so that "layers.2" comes before "layers.10".
bool InNaturalOrder(std::string_view left, std::string_view right);

}  // namespace ckptest::detail
