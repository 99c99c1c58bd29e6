#include "cli/markup.h"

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

}  // namespace ckptest::detail::cli
