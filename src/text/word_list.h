// Short lists of names in one literal, with spaces between them, as tables have them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

namespace ckptest::detail {

// An empty list has no words.
inline std::vector<std::string_view> WordsOf(std::string_view list, char separator = ' ') {
  std::vector<std::string_view> words;
  for (std::size_t begin = 0; begin <= list.size() && !list.empty();) {
    const std::size_t end = std::min(list.find(separator, begin), list.size());
    words.push_back(list.substr(begin, end - begin));
    begin = end + 1;
  }
  return words;
}

// IsAnyOf("gemma2", "gemma gemma2")
inline bool IsAnyOf(std::string_view word, std::string_view list) {
  return list.find(word) != list.npos && std::ranges::count(WordsOf(list), word) > 0;
}

}  // namespace ckptest::detail
