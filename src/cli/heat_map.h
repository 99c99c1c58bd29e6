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
// of the map. Those with no figures are counted apart, or missing names would crowd out the changed
// ones. Offer it the names worst first.
class RowChooser {
 public:
  bool Shows(const std::string& name, bool fails, bool has_figures);
  const LeftOut& left_out() const { return left_out_; }

 private:
  using Cell = std::tuple<std::string, int, std::string>;

  std::size_t shown_with_figures_ = 0;
  std::size_t shown_without_ = 0;
  std::set<Cell> cells_;
  LeftOut left_out_;
};

// Each cell links to its row of the page's table, whose id is "t" and `first_id` plus its index.
std::string HeatMapHtml(const PageSection& section, std::size_t first_id);

}  // namespace ckptest::detail::cli
