// A comparison for the terminal.
#pragma once

#include <string>

#include "cli/diff.h"

namespace ckptest::detail::cli {

// The counts, the names that only one side has, the worst tensors, and last the verdict.
std::string DiffText(const Diff& diff);

}  // namespace ckptest::detail::cli
