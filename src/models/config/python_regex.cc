#include "models/config/python_regex.h"

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <map>
#include <regex>
#include <vector>

namespace ckptest::detail {
namespace {

// std::regex recurses on the name, and on the pattern with its counted repeats written out.
constexpr std::size_t kMaxRegexSubject = 1024;
constexpr std::int64_t kMaxRegexSize = 4096;
constexpr std::size_t kMaxRegexDepth = 64;
constexpr int kMaxNestedLookaheads = 2;  // Each multiplies the time by the length of the name.

// libstdc++ can promise not to backtrack for ever; libc++ throws before it does.
#ifdef __GLIBCXX__
constexpr auto kRegexSyntax = std::regex::ECMAScript | std::regex_constants::__polynomial;
#else
constexpr auto kRegexSyntax = std::regex::ECMAScript;
#endif

// The larger count of the "{2,5}" that `text` starts with.
std::int64_t MostRepeats(std::string_view text) {
  text = text.substr(1, text.find('}') - 1);
  std::uint32_t most = 1;
  for (const std::string_view count : {text, text.substr(text.find(',') + 1)}) {
    std::uint32_t value = 0;
    const auto parsed = std::from_chars(count.data(), count.data() + count.size(), value);
    most = std::max(most, parsed.ec == std::errc::result_out_of_range ? UINT32_MAX : value);
  }
  return most;
}

// The same pattern in ECMAScript, or nothing if it is too costly.
std::optional<std::string> AffordableRegex(std::string_view pattern) {
  struct Group {
    std::int64_t size_before;
    int lookaheads;
  };
  std::vector<Group> groups = {{0, 0}};
  std::string out;
  std::int64_t size = 0;
  std::int64_t size_before_atom = 0;
  bool in_class = false;
  while (!pattern.empty()) {
    const std::string_view token = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
    out += token == "\\A" ? "^" : token == "\\Z" ? "$" : token;
    if (in_class) {
      in_class = token != "]";
    } else if (token == "(") {
      const bool looks_ahead = pattern.starts_with("(?=") || pattern.starts_with("(?!");
      groups.push_back({size, groups.back().lookaheads + (looks_ahead ? 1 : 0)});
    } else if (token == ")" && groups.size() > 1) {
      size_before_atom = groups.back().size_before;
      groups.pop_back();
    } else if (token == "{") {
      size += (size - size_before_atom) * MostRepeats(pattern);
    } else if (token.find_first_of("*+?,}0123456789") != 0) {
      size_before_atom = size;
      in_class = token == "[";
    }
    if (++size > kMaxRegexSize || groups.size() > kMaxRegexDepth ||
        groups.back().lookaheads > kMaxNestedLookaheads) {
      return std::nullopt;
    }
    pattern.remove_prefix(token.size());
  }
  return out;
}

}  // namespace

std::optional<bool> RegexMatches(const std::string& pattern, std::string_view name, Anchor anchor) {
  constexpr std::size_t kMaxCompiled = 1024;
  thread_local std::map<std::string, std::regex> compiled;
  if (name.size() > kMaxRegexSubject) return std::nullopt;
  try {
    if (!compiled.contains(pattern)) {
      const std::optional<std::string> affordable = AffordableRegex(pattern);
      if (!affordable) return std::nullopt;
      if (compiled.size() > kMaxCompiled) compiled.clear();
      compiled.try_emplace(pattern, *affordable, kRegexSyntax);
    }
    const std::regex& regex = compiled.at(pattern);
    if (anchor == Anchor::kBoth) return std::regex_match(name.begin(), name.end(), regex);
    return std::regex_search(name.begin(), name.end(), regex,
                             std::regex_constants::match_continuous);
  } catch (const std::regex_error&) {
    return std::nullopt;
  }
}

}  // namespace ckptest::detail
