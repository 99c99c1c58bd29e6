// Wording about sets of tensor names: folding runs of layers, and guessing what was meant.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/voice.h"

namespace ckptest::detail {

// A '.', a set of numbers, or the text between those.
struct PatternWord {
  std::string text;
  bool is_number = false;

  bool operator==(const PatternWord&) const = default;
};

struct NameGroup {
  std::string pattern;                  // Escaped: "layers.{0..31}.weight", or one plain name.
  std::vector<std::size_t> members;     // Indices of the names, ascending.
  std::vector<PatternWord> words = {};  // The pattern in pieces, if the group is folded.
};

// Folds four or more names that differ only in a number; each other name is a group of its own. A
// pattern stands for its members exactly. Groups come in the order of their first members.
std::vector<NameGroup> FoldNames(std::span<const std::string> names);

// Folded and on one line: "a.{0..7}.w, b.w and 12 more".
std::string NamesText(std::span<const std::string> names, std::size_t max_groups = 4);

// "; the nearest names are a, b, c", to end an error about `wanted` (a name, a prefix or a glob).
std::string SuggestNames(std::string_view wanted, std::span<const std::string> names);

// "the two sides have no name in common; ...", with the fix that would pair them if there is one.
std::string NoCommonName(std::span<const std::string> actual,
                         std::span<const std::string> reference, Voice voice);

}  // namespace ckptest::detail
