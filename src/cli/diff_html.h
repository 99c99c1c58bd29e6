// A comparison as the page of --html.
#pragma once

#include <string>

#include "cli/diff.h"

namespace ckptest::detail::cli {

// One file, which loads nothing else.
std::string DiffHtml(const Diff& diff);

}  // namespace ckptest::detail::cli
