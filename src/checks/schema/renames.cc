#include "checks/schema/renames.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "text/name_fixes.h"

namespace ckptest::detail {
namespace {

using NamePairs = std::map<std::string_view, std::string_view>;  // Unexpected to missing.

// Names that may be paired with each other.
struct RenameCandidates {
  std::vector<std::string_view> unexpected;
  std::vector<std::string_view> missing;
};

// A hint is not worth more than a moment.
constexpr std::size_t kMaxNameComparisons = 200'000;

std::size_t SharedStart(std::string_view a, std::string_view b) {
  return std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
}

std::size_t SharedEnd(std::string_view a, std::string_view b) {
  return std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
}

// With the dot that follows them.
std::size_t SharedLeadingParts(std::string_view a, std::string_view b) {
  const std::size_t dot = a.substr(0, SharedStart(a, b)).rfind('.');
  return dot == std::string_view::npos ? 0 : dot + 1;
}

// What is left of two names without the parts that they share at either end.
std::pair<std::string, std::string> DifferingParts(std::string_view from, std::string_view to) {
  const std::size_t leading = SharedLeadingParts(from, to);
  from.remove_prefix(leading);
  to.remove_prefix(leading);
  const std::size_t trailing = SharedTrailingParts(from, to);
  const auto rest = [&](std::string_view name) {
    name.remove_suffix(trailing);
    if (name.ends_with('.')) name.remove_suffix(1);
    return std::string(name);
  };
  return {rest(from), rest(to)};
}

std::string_view LastPart(std::string_view name) { return name.substr(name.rfind('.') + 1); }

std::string_view AllButLastPart(std::string_view name) {
  return name.substr(0, name.size() - LastPart(name).size());
}

// The same for a tensor's namesakes in every layer.
std::string WithoutDigits(std::string name) {
  std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
  return name;
}

std::vector<std::string_view> SortedWords(std::string_view name) {
  std::vector<std::string_view> words;
  for (std::size_t start = 0; start < name.size(); start += words.back().size() + 1) {
    words.push_back(name.substr(start, name.find_first_of("._/", start) - start));
  }
  std::ranges::sort(words);
  return words;
}

// Whole words count, since a letter that two words share means nothing.
std::size_t WordsApart(std::string_view a, std::string_view b) {
  std::vector<std::string_view> unshared;
  std::ranges::set_symmetric_difference(SortedWords(a), SortedWords(b),
                                        std::back_inserter(unshared));
  return unshared.size();
}

// Nothing, if there is a tie.
std::optional<std::string_view> SingleNearest(std::string_view name,
                                              const std::vector<std::string_view>& others) {
  std::optional<std::string_view> nearest;
  std::size_t least = std::numeric_limits<std::size_t>::max();
  for (const std::string_view other : others) {
    const std::size_t apart = WordsApart(name, other);
    if (apart == least) nearest.reset();
    if (apart < least) nearest = other;
    least = std::min(least, apart);
  }
  return nearest;
}

// A module or a parameter has another name, or only the punctuation differs.
bool IsOneChange(std::string_view from, std::string_view to) {
  const auto [before, after] = DifferingParts(from, to);
  return !ChangesANumber(before, after) &&
         (LastPart(from) == LastPart(to) || AllButLastPart(from) == AllButLastPart(to) ||
          WordsApart(from, to) == 0);
}

// Empty unless every name has its partner: one that is left over could be the true one.
NamePairs PairOff(const RenameCandidates& group) {
  if (group.unexpected.size() != group.missing.size()) return {};
  NamePairs pairs;
  for (const std::string_view name : group.unexpected) {
    const auto match = SingleNearest(name, group.missing);
    if (!match || SingleNearest(*match, group.unexpected) != name) return {};
    if (IsOneChange(name, *match)) pairs.emplace(name, *match);
  }
  return pairs;
}

class RenameSearch {
 public:
  RenameSearch(std::span<const NamedShape> unexpected, std::span<const NamedShape> missing,
               std::span<const NamedShape> shared)
      : unexpected_(unexpected), missing_(missing), shared_(shared) {}

  NamePairs Run() && {
    PairWithinLayers(NumbersIn);
    PairWithinLayers(IndicesIn);
    PairTheUnique();
    return std::move(pairs_);
  }

 private:
  using KeyOfName = std::string (*)(std::string_view);
  using Groups = std::map<std::pair<Shape, std::string>, RenameCandidates>;

  Groups GroupAll(KeyOfName key_of) const {
    Groups groups;
    for (const NamedShape& tensor : unexpected_) {
      groups[{tensor.shape, key_of(tensor.name)}].unexpected.emplace_back(tensor.name);
    }
    for (const NamedShape& tensor : missing_) {
      groups[{tensor.shape, key_of(tensor.name)}].missing.emplace_back(tensor.name);
    }
    return groups;
  }

  void Add(std::string_view from, std::string_view to) {
    if (!pairs_.contains(from) && taken_.insert(to).second) pairs_.emplace(from, to);
  }

  void PairWithinLayers(KeyOfName key_of) {
    // A name that the module has in other layers is no misspelling in this one.
    std::set<std::string> in_use;
    for (const auto tensors : {missing_, shared_}) {
      for (const NamedShape& tensor : tensors) in_use.insert(WithoutDigits(tensor.name));
    }
    std::size_t budget = kMaxNameComparisons;
    for (const auto& [key, group] : GroupAll(key_of)) {
      const std::size_t cost = group.unexpected.size() * group.missing.size();
      if (cost > budget) continue;
      budget -= cost;
      for (const auto& [from, to] : PairOff(group)) {
        if (!in_use.contains(WithoutDigits(std::string(from)))) Add(from, to);
      }
    }
  }

  // As when a Sequential is renumbered: no other weight of the model has this shape.
  void PairTheUnique() {
    const KeyOfName key_of = [](std::string_view name) { return std::string(LastPart(name)); };
    Groups groups = GroupAll(key_of);
    for (const NamedShape& tensor : shared_) groups.erase({tensor.shape, key_of(tensor.name)});
    for (const auto& [key, group] : groups) {
      if (group.unexpected.size() == 1 && group.missing.size() == 1) {
        Add(group.unexpected[0], group.missing[0]);
      }
    }
  }

  std::span<const NamedShape> unexpected_;
  std::span<const NamedShape> missing_;
  std::span<const NamedShape> shared_;
  NamePairs pairs_;
  std::set<std::string_view> taken_;
};

}  // namespace

std::size_t SharedTrailingParts(std::string_view left, std::string_view right) {
  const auto starts_part = [](std::string_view name, std::size_t length) {
    return length == name.size() || name[name.size() - length - 1] == '.';
  };
  std::size_t length = SharedEnd(left, right);
  while (length > 0 && !(starts_part(left, length) && starts_part(right, length))) --length;
  return length;
}

std::vector<Rename> FindRenames(std::span<const NamedShape> unexpected,
                                std::span<const NamedShape> missing,
                                std::span<const NamedShape> shared) {
  std::vector<Rename> renames;
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  for (const auto& [from, to] : RenameSearch(unexpected, missing, shared).Run()) {
    const auto parts = DifferingParts(from, to);
    const auto [place, is_new] = places.emplace(parts, renames.size());
    if (is_new)
      renames.push_back({parts.first, parts.second, 0, std::string(from), std::string(to)});
    ++renames[place->second].count;
  }
  std::ranges::stable_sort(renames, std::greater<>(), &Rename::count);
  return renames;
}

}  // namespace ckptest::detail
