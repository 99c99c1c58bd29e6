// The heat map of the page: the error by layer and module. Where there are bounds, it is the error
// over the bound, and only what fails is red.
#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <tuple>

#include "cli/page.h"

namespace ckptest::detail::cli {

// A page cannot show 100,000 tensors. It shows the worst few thousand, and the worst of each cell
// of the map. Offer it the names worst first.
class RowChooser {
 public:
  bool Shows(const std::string& name);

 private:
  std::size_t shown_ = 0;
  std::set<std::tuple<std::string, int, std::string>> cells_;
};

// Each cell links to its row of the page's table, whose id is "t" and `first_id` plus its index.
std::string HeatMapHtml(const PageSection& section, std::size_t first_id);

}  // namespace ckptest::detail::cli
