// Guessing what was meant by a name that is not there.
#include "text/names.h"

#include <algorithm>
#include <tuple>

#include "text/name_fixes.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kLongestCompared = 120;

// The fewest edits that make `wanted`, in which '*' is any text, a part of `name`.
std::size_t EditsToFind(std::string_view wanted, std::string_view name) {
  name = name.substr(name.size() - std::min(name.size(), kLongestCompared));
  std::vector<std::size_t> costs(name.size() + 1, 0);
  for (const char letter : wanted.substr(0, kLongestCompared)) {
    std::size_t diagonal = costs[0];
    if (letter != '*') ++costs[0];
    for (std::size_t j = 1; j < costs.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == name[j - 1] ? 0 : 1);
      diagonal = costs[j];
      costs[j] = letter == '*' ? std::min(costs[j], costs[j - 1])
                               : std::min({replaced, costs[j] + 1, costs[j - 1] + 1});
    }
  }
  return *std::min_element(costs.begin(), costs.end());
}

}  // namespace

std::string SuggestNames(std::string_view wanted, std::span<const std::string> names) {
  constexpr std::size_t kSuggestions = 3;
  if (names.empty()) return "; there are no tensors at all";
  std::vector<std::tuple<std::size_t, std::size_t, std::string_view>> ranked;
  ranked.reserve(names.size());
  for (const std::string& name : names) {
    ranked.emplace_back(EditsToFind(wanted, name), name.size(), name);
  }
  const std::size_t count = std::min(kSuggestions, ranked.size());
  std::partial_sort(ranked.begin(), ranked.begin() + static_cast<std::ptrdiff_t>(count),
                    ranked.end());
  std::vector<std::string> nearest;
  for (std::size_t i = 0; i < count; ++i) nearest.push_back(NameText(std::get<2>(ranked[i])));
  return Cat(count == 1 ? "; the only name is " : "; the nearest names are ", Join(nearest, ", "));
}

std::string NoCommonName(std::span<const std::string> actual,
                         std::span<const std::string> reference, Voice voice) {
  const std::string start = "the two sides have no name in common; ";
  if (const auto fix = FindNameFix(actual, reference, {})) return start + NameFixText(*fix, voice);
  return Cat(start, "one has ", actual.empty() ? "no tensors" : NamesText(actual, 2),
             ", the other ", reference.empty() ? "no tensors" : NamesText(reference, 2));
}

}  // namespace ckptest::detail
