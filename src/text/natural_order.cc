#include "text/natural_order.h"

#include <algorithm>
#include <cstddef>

namespace ckptest::detail {
namespace {

// Removes and returns a run of digits, or else one character.
std::string_view TakeNaturalToken(std::string_view& text) {
  const std::size_t digits = std::ranges::find_if_not(text, IsDigit) - text.begin();
  const std::string_view token = text.substr(0, std::max<std::size_t>(digits, 1));
  text.remove_prefix(token.size());
  return token;
}

}  // namespace

bool InNaturalOrder(std::string_view left, std::string_view right) {
  // What they share can be skipped, but for the start of a number.
  std::size_t shared = std::ranges::mismatch(left, right).in1 - left.begin();
  while (shared > 0 && IsDigit(left[shared - 1])) --shared;
  left.remove_prefix(shared);
  right.remove_prefix(shared);
  while (!left.empty() && !right.empty()) {
    const std::string_view a = TakeNaturalToken(left);
    const std::string_view b = TakeNaturalToken(right);
    if (IsDigit(a[0]) && IsDigit(b[0]) && a.size() != b.size()) return a.size() < b.size();
    if (a != b) return a < b;
  }
  return !right.empty();
}

}  // namespace ckptest::detail
