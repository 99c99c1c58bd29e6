// The regular expressions in configurations, which were written for Python's `re`:
//
//   const std::optional<bool> matches = RegexMatches(R"(.*\.[qv]_proj)", module, Anchor::kBoth);
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ckptest::detail {

enum class Anchor { kStart, kBoth };  // As re.match, and as re.fullmatch.

// Nothing if it cannot be told: the pattern is broken, has syntax that only Python knows (flags,
// named groups, lookbehind, back-references), or could exhaust the stack or the time.
std::optional<bool> RegexMatches(const std::string& pattern, std::string_view name, Anchor anchor);

}  // namespace ckptest::detail
