#include "text/numbers.h"

#include <locale.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <string>

namespace ckptest::detail {

// Apple's from_chars reads no floats before macOS 26.
template <>
std::optional<double> ParseNumber<double>(std::string_view text) {
  // strtod would also take leading space, a plus and hexadecimal.
  if (text.empty() || text[0] == '+' || text.find_first_of("xX \t\n\v\f\r") != text.npos) {
    return std::nullopt;
  }
  static const locale_t kPlainLocale = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const double number = strtod_l(terminated.c_str(), &end, kPlainLocale);
  const bool out_of_range = errno == ERANGE && (number == 0 || std::isinf(number));
  if (out_of_range || end != terminated.data() + terminated.size()) return std::nullopt;
  return number;
}

}  // namespace ckptest::detail
