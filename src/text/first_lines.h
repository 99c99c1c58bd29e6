// The start of a list of lines, for a message that must fit on a screen.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {

// A Line for each of the first `most`, and one that counts the rest.
template <class Item, class Describe = std::identity>
std::string FirstLines(const std::vector<Item>& items, std::size_t most, int depth = 1,
                       const Describe& describe = {}) {
  std::string text;
  for (std::size_t i = 0; i < std::min(items.size(), most); ++i)
    text += Line(describe(items[i]), depth);
  if (items.size() > most) text += Line(Cat("and ", Count(items.size() - most), " more"), depth);
  return text;
}

}  // namespace ckptest::detail
