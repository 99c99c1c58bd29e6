#include "cli/markup.h"

#include <sstream>
#include <vector>

#include "cli/wording.h"
#include "text/text.h"

namespace ckptest::detail::cli {

std::string Markup(std::string_view text) {
  std::string markup;
  for (const char letter : Escape(text)) {
    switch (letter) {
      case '&':
        markup += "&amp;";
        break;
      case '<':
        markup += "&lt;";
        break;
      case '>':
        markup += "&gt;";
        break;
      case '"':
        markup += "&quot;";
        break;
      default:
        markup += letter;
    }
  }
  return markup;
}

std::string MarkupLines(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) lines.push_back(Markup(line));
  return Join(lines, "\n");
}

std::string OutcomeBadge(Outcome outcome) {
  return Cat("<span class=\"", OutcomeWord(outcome), "\">", OutcomeWord(outcome), "</span>");
}

}  // namespace ckptest::detail::cli
