// Short lists of names in one literal, with spaces between them, as tables have them.
#pragma once

#include <algorithm>
#include <ranges>
#include <string_view>
#include <vector>

namespace ckptest::detail {

inline std::vector<std::string_view> WordsOf(std::string_view list, char separator = ' ') {
  std::vector<std::string_view> words;
  for (const auto word : std::views::split(list, separator)) {
    words.emplace_back(word.begin(), word.end());
  }
  return words;
}

// IsAnyOf("gemma2", "gemma gemma2")
inline bool IsAnyOf(std::string_view word, std::string_view list) {
  return std::ranges::any_of(std::views::split(list, ' '),
                             [&](const auto& each) { return std::ranges::equal(each, word); });
}

}  // namespace ckptest::detail
