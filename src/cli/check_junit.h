// The results of the checks as JUnit XML, which CI services display.
#pragma once

#include <string>

#include "cli/check.h"

namespace ckptest::detail::cli {

std::string CheckJunit(const CheckRun& run);

}  // namespace ckptest::detail::cli
