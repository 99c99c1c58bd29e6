#include "tensor/name_views.h"

#include <algorithm>
#include <utility>

#include "ckptest/error.h"
#include "text/errors.h"
#include "text/names.h"
#include "text/text.h"
#include "text/unicode.h"

namespace ckptest::detail {
namespace {

template <class Predicate>
Picks PickIf(SortedNames names, const Predicate& keep) {
  Picks picks;
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (keep(names[index])) picks.push_back({index, names[index]});
  }
  return picks;
}

bool MatchesAnyGlob(std::span<const std::string_view> globs, const std::string& name) {
  return std::any_of(globs.begin(), globs.end(),
                     [&](std::string_view glob) { return GlobMatches(glob, name); });
}

Picks RenameEach(const Wording& view, SortedNames names,
                 const std::function<std::string(const std::string&)>& rename) {
  Picks picks;
  picks.reserve(names.size());
  for (std::size_t index = 0; index < names.size(); ++index) {
    picks.push_back({index, rename(names[index])});
  }
  std::stable_sort(picks.begin(), picks.end(),
                   [](const Pick& left, const Pick& right) { return left.name < right.name; });
  const auto clash = std::adjacent_find(
      picks.begin(), picks.end(),
      [](const Pick& left, const Pick& right) { return left.name == right.name; });
  if (clash != picks.end()) {
    ThrowUsageError([&](Voice voice) {
      return Cat(view(voice), " makes two names collide: ", Quoted(names[clash[0].index]), " and ",
                 Quoted(names[clash[1].index]), " both become ", Quoted(clash->name));
    });
  }
  return picks;
}

}  // namespace

bool GlobMatches(std::string_view glob, std::string_view name) {
  // Only the last '*' is ever worth extending, which keeps the time quadratic at worst.
  std::size_t in_glob = 0;
  std::size_t in_name = 0;
  std::size_t after_star = std::string_view::npos;
  std::size_t star_end = 0;
  while (in_name < name.size()) {
    const bool more = in_glob < glob.size();
    if (more && glob[in_glob] == '*') {
      after_star = ++in_glob;
      star_end = in_name;
    } else if (more && glob[in_glob] == '?') {
      ++in_glob;
      in_name += FirstCharacter(name.substr(in_name)).bytes;
    } else if (more && glob[in_glob] == name[in_name]) {
      ++in_glob;
      ++in_name;
    } else if (after_star != std::string_view::npos) {
      in_glob = after_star;
      star_end += FirstCharacter(name.substr(star_end)).bytes;
      in_name = star_end;
    } else {
      return false;
    }
  }
  return glob.find_first_not_of('*', in_glob) == std::string_view::npos;
}

Picks PickUnder(SortedNames names, std::string_view prefix) {
  Picks picks = PickIf(names, [&](const std::string& name) { return name.starts_with(prefix); });
  if (picks.empty()) {
    throw UsageError(
        Cat("Under(", Quoted(prefix), ") selects no tensor", SuggestNames(prefix, names)));
  }
  for (Pick& pick : picks) pick.name.erase(0, prefix.size());
  return picks;
}

bool GlobFilter::Keeps(const std::string& name) const {
  return (select.empty() || MatchesAnyGlob(select, name)) && !MatchesAnyGlob(except, name);
}

// A misspelt glob among sound ones would otherwise leave its tensors unchecked.
void RequireEachGlobMatches(SortedNames names, std::span<const std::string_view> globs) {
  for (const std::string_view glob : globs) {
    const auto matches = [&](const std::string& name) { return GlobMatches(glob, name); };
    if (std::ranges::any_of(names, matches)) continue;
    const std::string nearest = SuggestNames(glob, names);
    ThrowUsageError([&](Voice voice) {
      return Cat(Say(voice, Cat("Select(", Quoted(glob), ")"), "--select " + Quoted(glob)),
                 " selects no tensor", nearest);
    });
  }
}

Picks PickKept(SortedNames names, const GlobFilter& filter) {
  return PickIf(names, [&](const std::string& name) { return filter.Keeps(name); });
}

Picks PickMatching(SortedNames names, std::span<const std::string_view> globs) {
  if (globs.empty()) throw UsageError("Select needs a glob");
  RequireEachGlobMatches(names, globs);
  return PickKept(names, {.select = {globs.begin(), globs.end()}});
}

Picks PickExcept(SortedNames names, std::span<const std::string_view> globs) {
  Picks picks = PickKept(names, {.except = {globs.begin(), globs.end()}});
  if (picks.empty()) {
    std::vector<std::string> quoted;
    for (const std::string_view glob : globs) quoted.push_back(Quoted(glob));
    throw UsageError(Cat("Except(", Join(quoted, ", "), ") leaves none of ",
                         Count(std::ssize(names), "tensor")));
  }
  return picks;
}

Picks PickStripped(SortedNames names, std::span<const std::string> prefixes) {
  const auto view = [](Voice voice) { return Say(voice, "StripPrefixes", "--strip-prefix"); };
  return RenameEach(view, names, [&](const std::string& name) {
    for (const std::string& prefix : prefixes) {
      if (name.starts_with(prefix)) return name.substr(prefix.size());
    }
    return name;
  });
}

Picks PickRenamed(SortedNames names, const std::function<std::string(const std::string&)>& rename) {
  if (!rename) throw UsageError("Renamed needs a function");
  return RenameEach([](Voice) { return "Renamed"; }, names, rename);
}

Picks PickShared(SortedNames names, SortedNames others) {
  Picks picks = PickIf(names, [&](const std::string& name) {
    return std::binary_search(others.begin(), others.end(), name);
  });
  if (picks.empty())
    throw UsageError("SharedWith selects no tensor: " + NoCommonName(names, others, Voice::kCpp));
  return picks;
}

Picks PickUnshared(SortedNames names, SortedNames others) {
  Picks picks = PickIf(names, [&](const std::string& name) {
    return !std::binary_search(others.begin(), others.end(), name);
  });
  if (!picks.empty()) return picks;
  throw UsageError(Cat("NotIn leaves none of ", Count(std::ssize(names), "tensor"),
                       ": the other checkpoint has every name"));
}

}  // namespace ckptest::detail
