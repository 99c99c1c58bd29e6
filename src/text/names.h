// Wording about sets of tensor names: folding runs of layers, and guessing what was meant.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/voice.h"

namespace ckptest::detail {

struct NameGroup {
  std::string pattern;               // Escaped: "layers.{0..31}.weight", or one plain name.
  std::vector<std::size_t> members;  // Indices of the names, ascending.
};

// Folds four or more names that differ only in a number; each other name is a group of its own. A
// pattern stands for its members exactly. Groups come in the order of their first members.
std::vector<NameGroup> FoldNames(std::span<const std::string> names);

// Folded and on one line: "a.{0..7}.w, b.w and 12 more".
std::string NamesText(std::span<const std::string> names, std::size_t max_groups = 4);

// "; the nearest names are a, b, c", to end an error about `wanted` (a name, a prefix or a glob).
std::string SuggestNames(std::string_view wanted, std::span<const std::string> names);

// Names that would agree if `actual_prefix` and `reference_prefix` were stripped. One may be empty.
struct PrefixMismatch {
  std::string actual_prefix;
  std::string reference_prefix;
  std::vector<std::string> stems;  // What is left of the names that it pairs, sorted.
};

// The pair of prefixes that pairs the most names, if it pairs at least half of the shorter list.
std::optional<PrefixMismatch> FindPrefixMismatch(std::span<const std::string> unexpected,
                                                 std::span<const std::string> missing);

// One line that names the prefix, and the view that removes it.
std::string PrefixAdvice(const PrefixMismatch& mismatch, Voice voice);

// "the two sides have no name in common; ...", with the prefix that would align them if one would.
std::string NoCommonName(std::span<const std::string> actual,
                         std::span<const std::string> reference, Voice voice);

}  // namespace ckptest::detail
