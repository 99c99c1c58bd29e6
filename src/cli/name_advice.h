// The flags that would make the names of two sides agree, found by running with them.
#pragma once

#include <string>

#include "cli/command.h"
#include "cli/selection.h"

namespace ckptest::detail::cli {

// A line to end a message, with its line break in front: "to pair the names, add --hf-layout". Or
// nothing. `whole` is the reference and the actual checkpoint, or a checkpoint and its lock, before
// `given` is applied.
std::string FlagAdvice(const Inputs& whole, const Selection& given);

}  // namespace ckptest::detail::cli
