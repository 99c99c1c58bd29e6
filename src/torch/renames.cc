#include "torch/renames.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace ckptest::detail {
namespace {

using NamePairs = std::map<std::string_view, std::string_view>;  // Unexpected to missing.

// Names that may be paired with each other.
struct RenameCandidates {
  std::vector<std::string_view> unexpected;
  std::vector<std::string_view> missing;
};

// A hint is not worth more than a moment.
constexpr std::size_t kMaxNameComparisons = 4'000'000;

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

// 0 for names with too little in common.
std::size_t Likeness(std::string_view a, std::string_view b) {
  const std::size_t shared = SharedStart(a, b) + SharedEnd(a, b);
  const bool related = SharedLeadingParts(a, b) > 0 || SharedTrailingParts(a, b) > 0 ||
                       2 * shared >= std::min(a.size(), b.size());
  return related ? shared : 0;
}

// Nothing, if there is a tie.
std::optional<std::string_view> SingleNearest(std::string_view name,
                                              const std::vector<std::string_view>& others) {
  std::optional<std::string_view> nearest;
  std::size_t best = 0;
  for (const std::string_view other : others) {
    const std::size_t likeness = Likeness(name, other);
    if (likeness == best) nearest.reset();
    if (likeness > best) nearest = other;
    best = std::max(best, likeness);
  }
  return nearest;
}

// "3.17." for "layers.3.experts.17.w1": the parts that are numbers.
std::string IndexParts(std::string_view name) {
  std::string indices;
  for (std::size_t start = 0; start < name.size();) {
    const std::string_view part = name.substr(start, name.find('.', start) - start);
    if (part.find_first_not_of("0123456789") == std::string_view::npos) indices.append(part) += '.';
    start += part.size() + 1;
  }
  return indices;
}

// Adds to `pairs`, from the names that are not yet in it.
void PairNearest(std::span<const NamedShape> unexpected, std::span<const NamedShape> missing,
                 bool same_indices, NamePairs& pairs) {
  std::set<std::string_view> taken;
  for (const auto& pair : pairs) taken.insert(pair.second);
  std::map<std::pair<Shape, std::string>, RenameCandidates> groups;
  const auto group_of = [&](const NamedShape& tensor) -> RenameCandidates& {
    return groups[{tensor.shape, same_indices ? IndexParts(tensor.name) : ""}];
  };
  for (const NamedShape& tensor : unexpected) {
    if (!pairs.contains(tensor.name)) group_of(tensor).unexpected.emplace_back(tensor.name);
  }
  for (const NamedShape& tensor : missing) {
    if (!taken.contains(tensor.name)) group_of(tensor).missing.emplace_back(tensor.name);
  }

  std::size_t budget = kMaxNameComparisons;
  for (const auto& [key, group] : groups) {
    const std::size_t cost =
        group.unexpected.size() * (group.unexpected.size() + group.missing.size());
    if (cost > budget) continue;
    budget -= cost;
    for (const std::string_view name : group.unexpected) {
      const auto match = SingleNearest(name, group.missing);
      if (match && SingleNearest(*match, group.unexpected) == name) pairs.emplace(name, *match);
    }
  }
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

}  // namespace

std::size_t SharedTrailingParts(std::string_view left, std::string_view right) {
  const auto starts_part = [](std::string_view name, std::size_t length) {
    return length == name.size() || name[name.size() - length - 1] == '.';
  };
  std::size_t length = SharedEnd(left, right);
  while (length > 0 && !(starts_part(left, length) && starts_part(right, length))) --length;
  return length;
}

std::vector<Rename> GuessRenames(std::span<const NamedShape> unexpected,
                                 std::span<const NamedShape> missing) {
  NamePairs pairs;
  if (unexpected.size() == 1 && missing.size() == 1 && unexpected[0].shape == missing[0].shape) {
    pairs.emplace(unexpected[0].name, missing[0].name);
  }
  PairNearest(unexpected, missing, /*same_indices=*/true, pairs);
  PairNearest(unexpected, missing, /*same_indices=*/false, pairs);

  std::vector<Rename> renames;
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  for (const auto& [from, to] : pairs) {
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
