// The distributions of scales for the terminal.
#pragma once

#include <string>

#include "cli/scales.h"

namespace ckptest::detail::cli {

// A table with a line for each field of each block type, a histogram for each type, and the
// verdict.
std::string ScalesText(const ScaleSurvey& survey);

}  // namespace ckptest::detail::cli
