// Reading a number from text, in any locale.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace ckptest::detail {

// Nullopt unless all of `text` is a decimal number that fits the type. There is no leading plus or
// space. A double may also be "inf" or "nan".
//
//   ParseNumber<int>("12") == 12, and ParseNumber<int>("12 MiB") == std::nullopt
template <class Number>
std::optional<Number> ParseNumber(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

template <>
std::optional<double> ParseNumber<double>(std::string_view text);

}  // namespace ckptest::detail
