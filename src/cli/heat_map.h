// The heat map of the page: the error by layer and module. Where there are bounds, it is the error
// over the bound, and only what fails is red.
#pragma once

#include <cstddef>
#include <string>

#include "cli/page.h"

namespace ckptest::detail::cli {

// Each cell links to its row of the page's table, whose id is "t" and `first_id` plus its index.
std::string HeatMapHtml(const PageSection& section, std::size_t first_id);

}  // namespace ckptest::detail::cli
