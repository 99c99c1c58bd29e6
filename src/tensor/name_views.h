// The views on names, apart from what the names stand for, so that Checkpoint and Lock share them.
// Each throws UsageError if it leaves nothing or makes two names collide.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ckptest::detail {

// The name at `index` survives the view, as `name`.
struct Pick {
  std::size_t index;
  std::string name;
};
using Picks = std::vector<Pick>;  // Sorted by name.
using SortedNames = std::span<const std::string>;

// Keeps the names that match one of `select`, if it has any, and none of `except`.
struct GlobFilter {
  std::vector<std::string_view> select = {};
  std::vector<std::string_view> except = {};

  bool Keeps(const std::string& name) const;
};

// The two halves of a selection, for names that lie on several sides. PickKept may leave nothing.
void RequireEachGlobMatches(SortedNames names, std::span<const std::string_view> globs);
Picks PickKept(SortedNames names, const GlobFilter& filter);

Picks PickUnder(SortedNames names, std::string_view prefix);
Picks PickMatching(SortedNames names, std::span<const std::string_view> globs);
Picks PickExcept(SortedNames names, std::span<const std::string_view> globs);
Picks PickStripped(SortedNames names, std::span<const std::string> prefixes);
Picks PickRenamed(SortedNames names, const std::function<std::string(const std::string&)>& rename);
Picks PickShared(SortedNames names, SortedNames others);
Picks PickUnshared(SortedNames names, SortedNames others);

inline std::vector<std::string_view> GlobsOf(const std::vector<std::string>& globs) {
  return {globs.begin(), globs.end()};
}

// '*' is any text and '?' any one character.
bool GlobMatches(std::string_view glob, std::string_view name);

}  // namespace ckptest::detail
