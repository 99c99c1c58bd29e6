// Why two sets of names do not pair: a wrapper's prefix, a surplus part such as PEFT's ".default",
// or both. The comparisons, the locks, the strict load and the command all advise from this.
//
//   if (const auto fix = FindNameFix(unexpected, missing, shared)) text += NameFixText(*fix,
//   voice);
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/voice.h"

namespace ckptest::detail {

// What the names of one side have and those of the other lack.
struct Surplus {
  std::string prefix = {};  // It ends in '.' or '/'.
  std::string part = {};    // A whole part inside the names, such as "default".

  std::string RemovedFrom(std::string_view name) const;
};

struct NameFix {
  Surplus actual;
  Surplus reference;
  // The names that it pairs, sorted.
  std::vector<std::string> unexpected = {};
  std::vector<std::string> missing = {};
  // Whether stripping each side's prefix from all of its names makes none collide, and keeps the
  // shared ones paired. If not, only renaming these very names will do.
  bool strips_cleanly = false;
  // A prefix that would do as well as the one chosen: "ema." beside "model.".
  std::string rival_prefix = {};

  bool is_prefix_only() const { return actual.part.empty() && reference.part.empty(); }
};

// A fix is found by applying it. After it the names agree, and no number in them has changed.
// `shared` are the names that pair already.
std::optional<NameFix> FindNameFix(std::span<const std::string> unexpected,
                                   std::span<const std::string> missing,
                                   std::span<const std::string> shared);

// Whether so many pairs make two lists agree. The longer may have any number more, such as an
// optimizer's state, and the shorter a few, such as a tied head.
bool NamesAgree(std::size_t pairs, std::size_t left, std::size_t right);

// Whether putting `to` for `from` in a name could make it another layer's: "layers.4" and
// "layers.0", "fc1" and "fc2", "0.norm" and "norm". Not "fc1" and "up_proj".
bool ChangesANumber(std::string_view from, std::string_view to);

// "4.1." for "layers.4.fc1": every run of digits, or only those that are a whole part.
std::string NumbersIn(std::string_view name);
std::string IndicesIn(std::string_view name);

// One line on what differs, which for a test goes on to the view that removes it. The command adds
// its own advice, since only it can try that together with the flags that were given.
std::string NameFixText(const NameFix& fix, Voice voice);

// " (or \"ema.\", which fits as well)", or nothing.
std::string RivalPrefixText(const NameFix& fix);

// The names of two sides, each list sorted.
struct PairedNames {
  std::vector<std::string> unexpected;
  std::vector<std::string> missing;
  std::vector<std::string> shared;
};
PairedNames PairNames(std::span<const std::string> sorted_actual,
                      std::span<const std::string> sorted_reference);

}  // namespace ckptest::detail
