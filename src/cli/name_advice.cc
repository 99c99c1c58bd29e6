#include "cli/name_advice.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "text/findings.h"
#include "text/name_fixes.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

using Prefixes = std::vector<std::string>;

// What some flags make of the names.
struct FlagTrial {
  Selection selection;
  PairedNames names;

  std::size_t pairs() const { return names.shared.size(); }
  std::size_t actual() const { return pairs() + names.unexpected.size(); }
  std::size_t reference() const { return pairs() + names.missing.size(); }
};

// Nothing, if the command would refuse them.
std::optional<FlagTrial> TryFlags(const Inputs& whole, const Selection& selection) {
  try {
    const Inputs seen = Selected(whole, selection);
    return FlagTrial{selection,
                     PairNames(seen.checkpoints.back().names(),
                               seen.lock ? seen.lock->names() : seen.checkpoints[0].names())};
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Only the first prefix that fits is stripped, and it is stripped from both sides. So a prefix
// behind one that was given, or one that the other side has too, must be spelt out in full.
Prefixes WithCompounds(const Prefixes& simple, const Prefixes& added) {
  Prefixes all = simple;
  for (const std::string& outer : simple) {
    for (const std::string& inner : added) all.push_back(outer + inner);
  }
  std::ranges::stable_sort(all, std::greater<>(),
                           [](const std::string& prefix) { return prefix.size(); });
  return all;
}

std::optional<FlagTrial> TryMorePrefixes(const Inputs& whole, const FlagTrial& before) {
  const PairedNames& names = before.names;
  const std::optional<NameFix> fix = FindNameFix(names.unexpected, names.missing, names.shared);
  if (!fix || !fix->is_prefix_only()) return std::nullopt;

  // The globs of --select and --except must go on choosing as many tensors.
  const auto works = [&](const Prefixes& prefixes) -> std::optional<FlagTrial> {
    Selection selection = before.selection;
    selection.strip_prefixes = prefixes;
    std::optional<FlagTrial> after = TryFlags(whole, selection);
    if (after && after->pairs() == before.pairs() + fix->missing.size() &&
        after->actual() == before.actual() && after->reference() == before.reference()) {
      return after;
    }
    return std::nullopt;
  };
  Prefixes added = {fix->actual.prefix, fix->reference.prefix};
  if (added[1].starts_with(added[0])) std::swap(added[0], added[1]);
  std::erase(added, "");
  Prefixes prefixes = before.selection.strip_prefixes;
  prefixes.insert(prefixes.end(), added.begin(), added.end());
  if (std::optional<FlagTrial> trial = works(prefixes)) return trial;

  prefixes = WithCompounds(prefixes, added);
  std::optional<FlagTrial> trial = works(prefixes);
  for (std::ptrdiff_t i = std::ssize(prefixes) - 1; trial && i >= 0; --i) {
    Prefixes fewer = trial->selection.strip_prefixes;
    fewer.erase(fewer.begin() + i);
    if (std::optional<FlagTrial> shorter = works(fewer)) trial = std::move(shorter);
  }
  return trial;
}

std::optional<FlagTrial> TryLayout(const Inputs& whole, const FlagTrial& before) {
  Selection selection = before.selection;
  if (std::exchange(selection.hf_layout, true)) return std::nullopt;
  std::optional<FlagTrial> trial = TryFlags(whole, selection);
  if (!trial) return std::nullopt;
  if (std::optional<FlagTrial> stripped = TryMorePrefixes(whole, *trial))
    trial = std::move(stripped);
  const bool helps = trial->pairs() > before.pairs() &&
                     NamesAgree(trial->pairs(), trial->actual(), trial->reference());
  return helps ? std::move(trial) : std::nullopt;
}

std::string FlagChangeText(const Selection& given, const Selection& better) {
  const Prefixes& old = given.strip_prefixes;
  const Prefixes& all = better.strip_prefixes;
  const bool only_adds = std::ranges::mismatch(old, all).in1 == old.end();
  std::string flags = better.hf_layout && !given.hf_layout ? " --hf-layout" : "";
  for (std::size_t i = only_adds ? old.size() : 0; i < all.size(); ++i) {
    flags += " --strip-prefix " + Quoted(all[i]);
  }
  return only_adds ? "add" + flags : "replace the prefixes that were given with" + flags;
}

}  // namespace

std::string FlagAdvice(const Inputs& whole, const Selection& given) {
  const std::optional<FlagTrial> now = TryFlags(whole, given);
  if (!now || now->names.missing.empty() || now->names.unexpected.empty()) return "";
  std::optional<FlagTrial> better = TryMorePrefixes(whole, *now);
  if (!better) better = TryLayout(whole, *now);
  if (!better) return "";
  return Line("to pair the names, " + FlagChangeText(given, better->selection), 0);
}

}  // namespace ckptest::detail::cli
