// Text inside XML and HTML.
#pragma once

#include <string>
#include <string_view>

namespace ckptest::detail::cli {

// Escape, and then as text or a quoted attribute. Line breaks are escaped too.
std::string Markup(std::string_view text);

}  // namespace ckptest::detail::cli
