// Wording that the subcommands share.
#pragma once

#include <charconv>
#include <string>
#include <string_view>

#include "ckptest/checkpoint.h"
#include "cli/command.h"

namespace ckptest::detail::cli {

// The library's messages advise in C++. This gives the same advice in flags.
std::string InCommandTerms(std::string message);

// "model.gguf (GGUF, 291 tensors, 4.6 GiB)"
std::string CheckpointText(const Checkpoint& checkpoint);

// "PASS", "FAIL" or "ERROR".
std::string_view OutcomeWord(Outcome outcome);

// As printf's %.*f or %.*e, whatever the locale.
std::string Decimal(double value, std::chars_format format, int decimals);

// Compares runs of digits as numbers, so that "layers.2" comes before "layers.10".
bool InNaturalOrder(std::string_view left, std::string_view right);

void ReplaceAll(std::string& text, std::string_view from, std::string_view to);

// Escape, and then as text or a quoted attribute of XML or HTML. Line breaks are escaped too.
std::string Markup(std::string_view text);

}  // namespace ckptest::detail::cli
