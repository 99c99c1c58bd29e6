// Text inside XML and HTML.
#pragma once

#include <string>
#include <string_view>

#include "cli/command.h"

namespace ckptest::detail::cli {

// Escape, and then as text or a quoted attribute. Line breaks are escaped too.
std::string Markup(std::string_view text);

// The same, but line breaks stay.
std::string MarkupLines(const std::string& text);

// "PASS", "FAIL" or "ERROR" in its colour, for the page.
std::string OutcomeBadge(Outcome outcome);

}  // namespace ckptest::detail::cli
