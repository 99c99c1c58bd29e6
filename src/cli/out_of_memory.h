// Ends the command with an error and exit code 2 when an allocation fails. Unwinding cannot be
// relied on for that: it may happen in a destructor, or on a thread that catches nothing.
#pragma once

#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::detail::cli {

// With `json`, the error goes to standard output as JSON too.
void HandleOutOfMemory(bool json);

// The files that the error names from now on.
void NameIfOutOfMemory(const std::vector<Path>& paths);

// It allocates nothing.
[[noreturn]] void ExitOutOfMemory();

}  // namespace ckptest::detail::cli
