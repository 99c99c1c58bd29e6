#include "text/unicode.h"

#include <cstddef>

namespace ckptest::detail {
namespace {

void AppendCodePoint(std::string& out, char32_t code) {
  constexpr unsigned kLeadBits[] = {0x00, 0xC0, 0xE0, 0xF0};
  const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  out += static_cast<char>(kLeadBits[trailing] | code >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

std::string FromUtf16(std::string_view text, bool big_endian) {
  const std::size_t units = text.size() / 2;
  const auto unit = [&](std::size_t i) -> char32_t {
    return static_cast<unsigned char>(text[2 * i + !big_endian]) << 8 |
           static_cast<unsigned char>(text[2 * i + big_endian]);
  };
  std::string out;
  for (std::size_t i = 0; i < units; ++i) {
    char32_t code = unit(i);
    if ((code & 0xFC00) == 0xD800 && i + 1 < units && (unit(i + 1) & 0xFC00) == 0xDC00) {
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(++i) & 0x3FF));
    }
    AppendCodePoint(out, code);
  }
  if (text.size() % 2 != 0) out += '\xFF';
  return out;
}

}  // namespace

std::string AsUtf8(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) return std::string(text.substr(3));
  if (text.starts_with("\xFF\xFE")) return FromUtf16(text.substr(2), false);
  if (text.starts_with("\xFE\xFF")) return FromUtf16(text.substr(2), true);
  if (text.size() >= 2 && (text[0] == '\0') != (text[1] == '\0')) {
    return FromUtf16(text, text[0] == '\0');
  }
  return std::string(text);
}

}  // namespace ckptest::detail
