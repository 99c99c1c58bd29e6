#include "text/unicode.h"

#include <utf8.h>

#include <iterator>

#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr char kNeverInUtf8 = '\xFF';

std::string FromUtf16(std::string_view text, bool big_endian) {
  std::u16string units(text.size() / 2, 0);
  for (std::size_t i = 0; i < units.size(); ++i) {
    units[i] = static_cast<char16_t>(static_cast<unsigned char>(text[2 * i + !big_endian]) << 8 |
                                     static_cast<unsigned char>(text[2 * i + big_endian]));
  }
  std::string out;
  try {
    utf8::utf16to8(units.begin(), units.end(), std::back_inserter(out));
    if (text.size() % 2 != 0) out += kNeverInUtf8;
  } catch (const utf8::exception&) {
    out += kNeverInUtf8;
  }
  return out;
}

}  // namespace

bool IsUtf8(std::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

std::string ValidUtf8(std::string_view text) {
  return IsUtf8(text) ? std::string(text) : Escape(text);
}

Character FirstCharacter(std::string_view text) {
  if (static_cast<unsigned char>(text[0]) < 0x80) return {static_cast<unsigned char>(text[0])};
  const std::string_view longest = text.substr(0, 4);
  const char* at = longest.data();
  if (utf8::find_invalid(at, at + longest.size()) == at) return {};
  const char32_t code = utf8::unchecked::next(at);
  return {code, static_cast<std::size_t>(at - longest.data())};
}

std::size_t CountCharacters(std::string_view text) {
  std::size_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(FirstCharacter(text).bytes);
  return count;
}

std::string_view FirstCharacters(std::string_view text, std::size_t count) {
  std::size_t end = 0;
  for (; count > 0 && end < text.size(); --count) end += FirstCharacter(text.substr(end)).bytes;
  return text.substr(0, end);
}

std::string AsUtf8(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) return std::string(text.substr(3));
  if (text.starts_with("\xFF\xFE")) return FromUtf16(text.substr(2), false);
  if (text.starts_with("\xFE\xFF")) return FromUtf16(text.substr(2), true);
  if (text.size() >= 2 && (text[0] == '\0') != (text[1] == '\0')) {
    return FromUtf16(text, text[0] == '\0');
  }
  return std::string(text);
}

std::string Utf32ToUtf8(std::u32string_view text) {
  std::string out;
  for (const char32_t code : text) {
    if (code > U'\U0010FFFF') {
      out += kNeverInUtf8;
    } else {
      utf8::unchecked::append(code, std::back_inserter(out));
    }
  }
  return out;
}

std::optional<std::size_t> Utf8ToLatin1(std::string_view text, std::vector<std::byte>& out) {
  const char* at = text.data();
  const char* const end = at + text.size();
  const char* const valid_end = utf8::find_invalid(at, end);
  // Latin-1 takes two bytes at most, so only one can be left over from a cut.
  if (end - valid_end > 1) return std::nullopt;
  while (at != valid_end) {
    const char32_t code = utf8::unchecked::next(at);
    if (code > 0xFF) return std::nullopt;
    out.push_back(static_cast<std::byte>(code));
  }
  return at - text.data();
}

}  // namespace ckptest::detail
