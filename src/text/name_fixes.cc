#include "text/name_fixes.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "text/natural_order.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using Names = std::span<const std::string>;

constexpr std::string_view kSeparators = "./";
constexpr std::size_t kMostCandidates = 4;
// A few names that end alike, such as "a.bias" and "b.bias", are no sign of anything.
constexpr std::size_t kFewestToConvince = 4;

bool IsIndex(std::string_view part) { return !part.empty() && std::ranges::all_of(part, IsDigit); }

// Calls visit(part, its position, whether it is neither the first nor the last).
template <class Visit>
void ForEachPart(std::string_view name, const Visit& visit) {
  for (std::size_t start = 0; start <= name.size();) {
    const std::size_t end = std::min(name.find_first_of(kSeparators, start), name.size());
    visit(name.substr(start, end - start), start, start > 0 && end < name.size());
    start = end + 1;
  }
}

// The name, then what follows each of its first few separators.
template <class Visit>
void ForEachEnding(std::string_view name, const Visit& visit) {
  constexpr int kMostParts = 8;
  int parts = 0;
  ForEachPart(name, [&](std::string_view, std::size_t start, bool) {
    if (++parts <= kMostParts) visit(name.substr(0, start), name.substr(start));
  });
}

template <class Key>
std::vector<Key> MostCounted(const std::map<Key, std::size_t>& counts) {
  std::vector<Key> keys;
  keys.reserve(counts.size());
  for (const auto& [key, count] : counts) keys.push_back(key);
  std::ranges::stable_sort(keys, std::greater<>(), [&](const Key& key) { return counts.at(key); });
  keys.resize(std::min(keys.size(), kMostCandidates));
  return keys;
}

using PrefixPair = std::pair<std::string, std::string>;

// A sample of `few` votes, each by the longest ending that some of `many` share.
std::vector<PrefixPair> LikelyPrefixes(Names few, Names many) {
  constexpr std::size_t kVoters = 32;
  std::vector<std::string_view> voters;
  std::unordered_map<std::string_view, std::vector<std::string_view>> prefixes_before;
  for (std::size_t i = 0; i < few.size(); i += 1 + few.size() / kVoters) {
    voters.emplace_back(few[i]);
    ForEachEnding(few[i], [&](auto, auto ending) { prefixes_before.try_emplace(ending); });
  }
  for (const std::string& name : many) {
    ForEachEnding(name, [&](std::string_view prefix, std::string_view ending) {
      const auto found = prefixes_before.find(ending);
      if (found != prefixes_before.end() && found->second.size() < kMostCandidates) {
        found->second.push_back(prefix);
      }
    });
  }
  std::map<PrefixPair, std::size_t> votes;
  for (const std::string_view voter : voters) {
    bool has_voted = false;
    ForEachEnding(voter, [&](std::string_view prefix, std::string_view ending) {
      if (has_voted) return;
      for (const std::string_view other : prefixes_before.at(ending)) {
        has_voted = true;
        if (!ChangesANumber(prefix, other)) ++votes[PrefixPair(prefix, other)];
      }
    });
  }
  return MostCounted(votes);
}

// The commonest parts inside `names` that are inside none of the others.
std::vector<std::string_view> LikelyParts(Names names, Names other_side, Names shared) {
  std::map<std::string_view, std::size_t> counts;
  for (const std::string& name : names) {
    ForEachPart(name, [&](std::string_view part, std::size_t, bool is_inner) {
      if (is_inner && !part.empty() && !IsIndex(part)) ++counts[part];
    });
  }
  for (const Names others : {other_side, shared}) {
    for (const std::string& name : others) {
      ForEachPart(name, [&](std::string_view part, std::size_t, bool is_inner) {
        if (is_inner) counts.erase(part);
      });
    }
  }
  return MostCounted(counts);
}

std::vector<std::string> Without(const Surplus& surplus, Names names) {
  std::vector<std::string> rest;
  rest.reserve(names.size());
  for (const std::string& name : names) rest.push_back(surplus.RemovedFrom(name));
  return rest;
}

class NameFixSearch {
 public:
  NameFixSearch(Names unexpected, Names missing, Names shared)
      : unexpected_(unexpected), missing_(missing), shared_(shared) {}

  std::optional<NameFix> Run() {
    TryPrefixes({}, {});
    if (!best_) {
      for (const std::string_view part : LikelyParts(unexpected_, missing_, shared_)) {
        TryPrefixes({.part = std::string(part)}, {});
      }
      for (const std::string_view part : LikelyParts(missing_, unexpected_, shared_)) {
        TryPrefixes({}, {.part = std::string(part)});
      }
    }
    if (!best_) return std::nullopt;
    best_->strips_cleanly = best_->is_prefix_only() && StripsCleanly(*best_);
    return IsConvincing(*best_) ? std::move(best_) : std::nullopt;
  }

 private:
  void TryPrefixes(Surplus actual, Surplus reference) {
    const std::vector<std::string> ours = Without(actual, unexpected_);
    const std::vector<std::string> theirs = Without(reference, missing_);
    const bool ours_vote = ours.size() <= theirs.size();
    for (auto& [of_few, of_many] :
         ours_vote ? LikelyPrefixes(ours, theirs) : LikelyPrefixes(theirs, ours)) {
      actual.prefix = ours_vote ? of_few : of_many;
      reference.prefix = ours_vote ? of_many : of_few;
      Consider(Applied({actual, reference}, ours, theirs));
    }
  }

  // `ours` and `theirs` are the two lists without the fix's part.
  NameFix Applied(NameFix fix, Names ours, Names theirs) const {
    std::unordered_map<std::string_view, std::size_t> unpaired;
    for (std::size_t i = 0; i < theirs.size(); ++i) {
      if (!theirs[i].starts_with(fix.reference.prefix)) continue;
      unpaired.emplace(std::string_view(theirs[i]).substr(fix.reference.prefix.size()), i);
    }
    for (std::size_t i = 0; i < ours.size(); ++i) {
      if (!ours[i].starts_with(fix.actual.prefix)) continue;
      const auto found = unpaired.find(std::string_view(ours[i]).substr(fix.actual.prefix.size()));
      if (found == unpaired.end()) continue;
      fix.unexpected.push_back(unexpected_[i]);
      fix.missing.push_back(missing_[found->second]);
      unpaired.erase(found);
    }
    std::ranges::sort(fix.unexpected);
    std::ranges::sort(fix.missing);
    return fix;
  }

  void Consider(NameFix fix) {
    const std::size_t pairs = fix.missing.size();
    if (!NamesAgree(pairs, unexpected_.size(), missing_.size())) return;
    if (ChangesANumber(fix.actual.prefix + fix.actual.part,
                       fix.reference.prefix + fix.reference.part))
      return;
    if (!best_ || pairs > best_->missing.size()) {
      best_ = std::move(fix);
      is_tied_ = is_one_of_layers_ = false;
    } else if (pairs == best_->missing.size() &&
               (fix.missing != best_->missing || fix.unexpected != best_->unexpected)) {
      is_tied_ = true;
      const auto side =
          fix.unexpected != best_->unexpected ? &NameFix::actual : &NameFix::reference;
      best_->rival_prefix = (fix.*side).prefix;
      is_one_of_layers_ |= ChangesANumber((*best_.*side).prefix, best_->rival_prefix);
    }
  }

  bool StripsCleanly(const NameFix& fix) const {
    const std::vector<std::string> shared = Without(fix.actual, shared_);
    if (shared != Without(fix.reference, shared_)) return false;
    const auto are_distinct = [&](const std::vector<std::string>& names) {
      std::unordered_set<std::string_view> all(names.begin(), names.end());
      all.insert(shared.begin(), shared.end());
      return all.size() == names.size() + shared.size();
    };
    return are_distinct(Without(fix.actual, unexpected_)) &&
           are_distinct(Without(fix.reference, missing_));
  }

  bool IsConvincing(const NameFix& fix) const {
    // Two whole copies of a model are a choice for the user. Any other tie would be a guess.
    if (is_tied_ && (is_one_of_layers_ || !fix.strips_cleanly || !shared_.empty())) return false;
    if (shared_.empty() || fix.missing.size() >= kFewestToConvince) return true;
    const int prefixes = !fix.actual.prefix.empty() + !fix.reference.prefix.empty();
    return fix.is_prefix_only() ? prefixes == 1 && fix.strips_cleanly : prefixes == 0;
  }

  Names unexpected_;
  Names missing_;
  Names shared_;
  std::optional<NameFix> best_;
  bool is_tied_ = false;
  bool is_one_of_layers_ = false;  // It is tied with a prefix that has another number.
};

// "the prefix \"unet.\" and the part \"default\" in the reference"
std::string SurplusText(const Surplus& surplus, std::string_view side) {
  std::vector<std::string> kinds;
  if (!surplus.prefix.empty()) kinds.push_back("the prefix " + Quoted(surplus.prefix));
  if (!surplus.part.empty()) kinds.push_back("the inner part " + Quoted(surplus.part));
  return kinds.empty() ? "" : Cat(Join(kinds, " and "), " in ", side);
}

std::string JoinGiven(const std::string& first, std::string_view between, const std::string& last) {
  return Cat(first, first.empty() || last.empty() ? "" : between, last);
}

}  // namespace

std::string Surplus::RemovedFrom(std::string_view name) const {
  std::string rest;
  if (part.empty()) {
    rest = name;
  } else {
    ForEachPart(name, [&](std::string_view each, std::size_t start, bool is_inner) {
      if (!is_inner || each != part) rest += name.substr(start, each.size() + 1);
    });
  }
  if (rest.starts_with(prefix)) rest.erase(0, prefix.size());
  return rest;
}

std::optional<NameFix> FindNameFix(Names unexpected, Names missing, Names shared) {
  if (unexpected.empty() || missing.empty()) return std::nullopt;
  return NameFixSearch(unexpected, missing, shared).Run();
}

bool NamesAgree(std::size_t pairs, std::size_t left, std::size_t right) {
  return pairs > 0 && 10 * pairs >= 9 * std::min(left, right);
}

std::string NumbersIn(std::string_view name) {
  std::string numbers;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (!IsDigit(name[i])) continue;
    numbers += name[i];
    if (i + 1 == name.size() || !IsDigit(name[i + 1])) numbers += '.';
  }
  return numbers;
}

std::string IndicesIn(std::string_view name) {
  std::string indices;
  ForEachPart(name, [&](std::string_view part, std::size_t, bool) {
    if (IsIndex(part)) indices.append(part) += '.';
  });
  return indices;
}

bool ChangesANumber(std::string_view from, std::string_view to) {
  const std::string before = NumbersIn(from);
  const std::string after = NumbersIn(to);
  if (before.empty() || after.empty()) return IndicesIn(from) != IndicesIn(to);
  return before != after;
}

std::string RivalPrefixText(const NameFix& fix) {
  if (fix.rival_prefix.empty()) return "";
  return Cat(" (or ", Quoted(fix.rival_prefix), ", which fits as well)");
}

std::string NameFixText(const NameFix& fix, Voice voice) {
  const std::string differ = Count(std::ssize(fix.missing), "name differs", "names differ");
  if (voice == Voice::kCpp && fix.strips_cleanly) {
    const auto strip = [](const Surplus& surplus, std::string_view side) {
      if (surplus.prefix.empty()) return std::string();
      return Cat(".StripPrefixes({", Quoted(surplus.prefix), "}) to ", side);
    };
    return Cat(differ, " only by a prefix: apply ",
               JoinGiven(strip(fix.actual, "this checkpoint"), ", and ",
                         strip(fix.reference, "the reference")),
               RivalPrefixText(fix));
  }
  const std::string ours = Say(voice, "this checkpoint", "the actual checkpoint");
  return Cat(differ, " only by ",
             JoinGiven(SurplusText(fix.actual, ours), ", and ",
                       SurplusText(fix.reference, "the reference")),
             RivalPrefixText(fix),
             Say(voice, ": take that out of those names with Renamed()",
                 fix.is_prefix_only() ? "" : "; no flag removes an inner part"));
}

PairedNames PairNames(Names sorted_actual, Names sorted_reference) {
  PairedNames names;
  std::ranges::set_difference(sorted_actual, sorted_reference,
                              std::back_inserter(names.unexpected));
  std::ranges::set_difference(sorted_reference, sorted_actual, std::back_inserter(names.missing));
  std::ranges::set_intersection(sorted_actual, sorted_reference, std::back_inserter(names.shared));
  return names;
}

}  // namespace ckptest::detail
