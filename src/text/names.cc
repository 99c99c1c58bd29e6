// Guessing what was meant: the nearest names, and the prefix that two sets of names differ by.
#include "text/names.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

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

// The name, then what follows each of its first few dots.
std::vector<std::string_view> DottedSuffixes(std::string_view name) {
  constexpr std::size_t kMostParts = 8;
  std::vector<std::string_view> suffixes = {name};
  for (std::size_t dot = name.find('.');
       dot != std::string_view::npos && suffixes.size() < kMostParts;
       dot = name.find('.', dot + 1)) {
    suffixes.push_back(name.substr(dot + 1));
  }
  return suffixes;
}

bool HasGgufNames(std::span<const std::string> names) {
  return std::any_of(names.begin(), names.end(),
                     [](const std::string& name) { return name.starts_with("blk."); });
}

using PrefixPair = std::pair<std::string_view, std::string_view>;

// A sample of the unexpected names votes, each by the longest ending that a missing name shares.
std::map<PrefixPair, int> VoteOnPrefixes(std::span<const std::string> unexpected,
                                         std::span<const std::string> missing) {
  constexpr std::size_t kVoters = 64;
  std::unordered_map<std::string_view, std::string_view> prefix_before;
  for (const std::string_view name : missing) {
    for (const std::string_view suffix : DottedSuffixes(name)) {
      const std::string_view prefix = name.substr(0, name.size() - suffix.size());
      std::string_view& known = prefix_before.try_emplace(suffix, prefix).first->second;
      if (prefix.size() < known.size()) known = prefix;
    }
  }
  std::map<PrefixPair, int> votes;
  for (std::size_t i = 0; i < unexpected.size(); i += 1 + unexpected.size() / kVoters) {
    const std::string_view name = unexpected[i];
    for (const std::string_view suffix : DottedSuffixes(name)) {
      if (const auto found = prefix_before.find(suffix); found != prefix_before.end()) {
        ++votes[{name.substr(0, name.size() - suffix.size()), found->second}];
        break;
      }
    }
  }
  return votes;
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

std::optional<PrefixMismatch> FindPrefixMismatch(std::span<const std::string> unexpected,
                                                 std::span<const std::string> missing) {
  const std::map<PrefixPair, int> votes = VoteOnPrefixes(unexpected, missing);
  if (votes.empty()) return std::nullopt;
  const PrefixPair winner =
      std::max_element(votes.begin(), votes.end(), [](const auto& left, const auto& right) {
        return left.second < right.second;
      })->first;

  PrefixMismatch mismatch = {std::string(winner.first), std::string(winner.second), {}};
  const std::unordered_set<std::string_view> wanted(missing.begin(), missing.end());
  for (const std::string& name : unexpected) {
    if (!name.starts_with(winner.first)) continue;
    std::string stem = name.substr(winner.first.size());
    if (wanted.contains(mismatch.reference_prefix + stem))
      mismatch.stems.push_back(std::move(stem));
  }
  if (2 * mismatch.stems.size() < std::min(unexpected.size(), missing.size())) return std::nullopt;
  std::sort(mismatch.stems.begin(), mismatch.stems.end());
  return mismatch;
}

std::string PrefixAdvice(const PrefixMismatch& mismatch, Voice voice) {
  const std::string actual = Quoted(mismatch.actual_prefix);
  const std::string reference = Quoted(mismatch.reference_prefix);
  const std::string start =
      Cat(Count(std::ssize(mismatch.stems), "name differs", "names differ"), " only by a prefix: ");
  if (voice == Voice::kCommand) {
    return Cat(start, "add", mismatch.actual_prefix.empty() ? "" : " --strip-prefix " + actual,
               mismatch.reference_prefix.empty() ? "" : " --strip-prefix " + reference);
  }
  if (mismatch.reference_prefix.empty()) {
    return Cat(start, "apply .StripPrefixes({", actual, "}) to this checkpoint");
  }
  if (mismatch.actual_prefix.empty()) {
    return Cat(start, "apply .StripPrefixes({", reference, "}) to the reference");
  }
  return Cat(start, "apply .StripPrefixes({", actual, "}) to this checkpoint, and .StripPrefixes({",
             reference, "}) to the reference");
}

std::string NoCommonName(std::span<const std::string> actual,
                         std::span<const std::string> reference, Voice voice) {
  const std::string start = "the two sides have no name in common; ";
  if (const auto mismatch = FindPrefixMismatch(actual, reference)) {
    return start + PrefixAdvice(*mismatch, voice);
  }
  const bool one_is_gguf = HasGgufNames(actual) != HasGgufNames(reference);
  return Cat(start, "one has ", actual.empty() ? "no tensors" : NamesText(actual, 2),
             ", the other ", reference.empty() ? "no tensors" : NamesText(reference, 2),
             one_is_gguf
                 ? Say(voice, "; InHuggingFaceLayout(gguf) gives a GGUF the names of its source",
                       "; if the GGUF was converted from Hugging Face, add --hf-layout")
                 : "");
}

}  // namespace ckptest::detail
