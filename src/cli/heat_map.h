// The heat map of the page: relerr by layer and module.
#pragma once

#include <string>

#include "cli/diff.h"

namespace ckptest::detail::cli {

// Each cell links to its row of the page's table, whose id is "t" and its index in Diff::rows.
std::string HeatMapHtml(const Diff& diff);

}  // namespace ckptest::detail::cli
