#include "text/natural_order.h"

#include <algorithm>
#include <cstddef>

namespace ckptest::detail {
namespace {

// Removes and returns a run of digits, or else one character.
std::string_view TakeNaturalToken(std::string_view& text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string_view token = text.substr(0, std::max<std::size_t>(digits, 1));
  text.remove_prefix(token.size());
  return token;
}

}  // namespace

bool InNaturalOrder(std::string_view left, std::string_view right) {
  const auto is_number = [](std::string_view token) { return token[0] >= '0' && token[0] <= '9'; };
  while (!left.empty() && !right.empty()) {
    const std::string_view a = TakeNaturalToken(left);
    const std::string_view b = TakeNaturalToken(right);
    if (is_number(a) && is_number(b) && a.size() != b.size()) return a.size() < b.size();
    if (a != b) return a < b;
  }
  return !right.empty();
}

}  // namespace ckptest::detail
