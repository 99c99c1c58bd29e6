// The start of a list of lines, for a message that must fit on a screen.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>

#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {

// A Line for each of the first `most`, and one that counts the rest.
inline std::string FirstLines(std::span<const std::string> lines, std::size_t most, int depth = 1) {
  std::string text;
  for (const std::string& line : lines.first(std::min(lines.size(), most)))
    text += Line(line, depth);
  if (lines.size() > most) text += Line(Cat("and ", Count(lines.size() - most), " more"), depth);
  return text;
}

}  // namespace ckptest::detail
