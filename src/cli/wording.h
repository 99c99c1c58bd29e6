// Wording that the subcommands share.
#pragma once

#include <charconv>
#include <string>
#include <string_view>

#include "ckptest/checkpoint.h"
#include "cli/command.h"

namespace ckptest::detail::cli {

// "model.gguf (GGUF, 291 tensors, 4.6 GiB)"
std::string CheckpointText(const Checkpoint& checkpoint);

// "ckptest: <message>", as a whole line.
std::string ErrorLine(std::string_view message);

// "PASS", "FAIL" or "ERROR".
std::string_view OutcomeWord(Outcome outcome);

// As printf's %.*f or %.*e, whatever the locale.
std::string Decimal(double value, std::chars_format format, int decimals);

}  // namespace ckptest::detail::cli
