// A comparison as the file of --report, whose columns and spellings other tools rely on.
#pragma once

#include <string>

#include "cli/diff.h"

namespace ckptest::detail::cli {

std::string DiffTsv(const Diff& diff);

}  // namespace ckptest::detail::cli
