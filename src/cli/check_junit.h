// The results of the checks as JUnit XML, which CI services display.
#pragma once

#include <string>
#include <vector>

#include "cli/check.h"

namespace ckptest::detail::cli {

// A suite for each run.
std::string CheckJunit(const std::vector<CheckRun>& runs);

}  // namespace ckptest::detail::cli
