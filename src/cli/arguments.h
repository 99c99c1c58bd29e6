// The command line: its flags, its help and its errors.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/command.h"

namespace ckptest::detail::cli {

// Gives the work that the arguments ask for. Throws UsageError if they are wrong.
std::function<Reply()> ParseArguments(const std::vector<std::string>& arguments);

// Works on arguments that do not parse, too.
bool AsksForJson(const std::vector<std::string>& arguments);

}  // namespace ckptest::detail::cli
