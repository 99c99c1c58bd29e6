// The body of a failure message: a list that fits on a screen however many tensors fail. Every
// function gives whole lines, each starting with a newline and an indent, to follow a headline.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/name_fixes.h"
#include "text/voice.h"

namespace ckptest::detail {

// What is wrong with one tensor.
struct Finding {
  std::string name;     // Not escaped.
  std::string text;     // Escaped, on one line: "BF16[8,64] has 3 NaN, the first at [0,5]".
  double severity = 0;  // The highest is listed first. Not NaN.
};

struct ListStyle {
  int max_lines = 24;
  // What to say of a folded group after its count, given its findings' indices, worst first.
  std::function<std::string(std::span<const std::size_t>)> summarise = {};
  // More lines under a finding. Called only for those that are shown, worst first.
  std::function<std::vector<std::string>(std::size_t)> elaborate = {};
};

// Lists the worst findings, folds runs of layers, and counts the rest.
std::string ListFindings(std::span<const Finding> findings, const ListStyle& style = {});

// "missing: a, b.{0..7}.w and 12 more", on at most three lines. Nothing, for no names.
std::string ListNames(std::string_view label, std::span<const std::string> names, int depth = 1);

// Lists both, but gives a NameFix once instead of the names that it explains. The fix is tried on
// the shared names too.
std::string ListMissingAndUnexpected(PairedNames names, Voice voice, int depth = 1);

std::string Line(std::string_view text, int depth = 1);

// "65 of 291 tensors fail"
std::string FailureHeadline(std::size_t failing, std::size_t total);

}  // namespace ckptest::detail
