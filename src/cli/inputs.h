// Opening what the command line names.
#pragma once

#include <optional>
#include <vector>

#include "ckptest/checkpoint.h"
#include "cli/command.h"
#include "cli/selection.h"

namespace ckptest::detail::cli {

// As they are in their files. From here on, running out of memory is reported with these paths.
Inputs OpenWhole(const std::vector<Path>& paths, const OpenOptions& limits,
                 const std::optional<Path>& lock = {});

// Through the views that the flags ask for.
std::vector<Checkpoint> OpenInputs(const std::vector<Path>& paths, const Settings& settings);
Checkpoint OpenInput(const Path& path, const Settings& settings);

}  // namespace ckptest::detail::cli
