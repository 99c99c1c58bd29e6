// The command line: its flags, its help and its errors.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"

namespace ckptest::detail::cli {

// The work that the arguments ask for.
struct Call {
  std::function<Reply()> run;
  std::optional<Path> checked = {};  // The first checkpoint, if it is a call of `check`.
};

// Throws UsageError if they are wrong.
Call ParseArguments(const std::vector<std::string>& arguments);

// Works on arguments that do not parse, too.
bool AsksForJson(const std::vector<std::string>& arguments);

}  // namespace ckptest::detail::cli
