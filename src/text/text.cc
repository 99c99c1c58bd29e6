#include "text/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "text/unicode.h"
#include "text/urls.h"

namespace ckptest::detail {
namespace {

// Controls, what is invisible or reorders a line, and what XML forbids.
bool IsUnprintable(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || code == 0x61C ||
         (code >= 0x200B && code <= 0x200F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2060 && code <= 0x2069) || code == 0xFEFF || code == 0xFFFE || code == 0xFFFF;
}

std::string EscapeCode(char32_t code) {
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  std::string text = code < 0x100 ? "\\x" : "\\u";
  for (int shift = code < 0x100 ? 4 : 12; shift >= 0; shift -= 4) {
    text += "0123456789abcdef"[code >> shift & 15];
  }
  return text;
}

template <class... Arguments>
std::string FloatText(std::floating_point auto value, Arguments... format) {
  if (std::isnan(value)) return "NaN";
  std::array<char, 64> text = {};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value, format...).ptr};
}

}  // namespace

std::string Escape(std::string_view text) {
  std::string safe;
  safe.reserve(text.size());
  while (!text.empty()) {
    const Character character = FirstCharacter(text);
    if (!character.code || text.starts_with("[  SKIPPED ]")) {
      safe += EscapeCode(static_cast<unsigned char>(text[0]));
    } else if (IsUnprintable(*character.code)) {
      safe += EscapeCode(*character.code);
    } else {
      safe += text.substr(0, character.bytes);
    }
    text.remove_prefix(character.bytes);
  }
  return safe;
}

std::string NameText(std::string_view name) {
  constexpr std::size_t kEnd = 90;
  if (name.empty()) return "\"\"";
  if (name.size() <= 2 * kEnd + 3) return Escape(name);
  return Cat(Escape(name.substr(0, kEnd)), "...", Escape(name.substr(name.size() - kEnd)));
}

std::string Quoted(std::string_view name) {
  return Cat('"', name.empty() ? "" : NameText(name), '"');
}

std::string PathText(const std::filesystem::path& path) {
  return path.empty() ? "\"\"" : Escape(WithoutSecrets(path));
}

std::string Figure(double value, int digits) {
  // 1230 reads better than 1.23e+03.
  if (std::abs(value) >= 100 && std::abs(value) < 1e6) {
    digits = std::max(digits, static_cast<int>(std::log10(std::abs(value) + 0.5)) + 1);
  }
  return FloatText(value, std::chars_format::general, digits);
}

std::string Exact(double value) {
  const double magnitude = std::abs(value);
  const bool is_plain = magnitude >= 1e-4 && magnitude < 1e6;
  return is_plain ? FloatText(value, std::chars_format::fixed) : FloatText(value);
}

std::string FigureBeside(double value, double other) {
  const double gap = std::abs(value - other);
  if (!std::isfinite(gap) || gap == 0 || value == 0) return Figure(value);
  const auto digits =
      static_cast<int>(std::floor(std::log10(std::abs(value))) - std::floor(std::log10(gap))) + 2;
  if (digits > 17) return FloatText(value, std::chars_format::general, std::min(digits, 20));
  return Figure(value, std::max(digits, 3));
}

std::string Count(std::int64_t count) {
  std::string text = std::to_string(count);
  for (std::ptrdiff_t at = std::ssize(text) - 3; at > (count < 0 ? 1 : 0); at -= 3) {
    text.insert(at, 1, ',');
  }
  return text;
}

std::string Count(std::int64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return Cat("1 ", noun);
  return plural.empty() ? Cat(Count(count), ' ', noun, 's') : Cat(Count(count), ' ', plural);
}

std::string ByteSize(std::int64_t bytes) {
  if (bytes < 1024) return Cat(bytes, " B");
  constexpr std::array kUnits = {" KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  std::size_t unit = 0;
  double size = static_cast<double>(bytes) / 1024;
  for (; size >= 1024; size /= 1024) ++unit;
  return FloatText(size, std::chars_format::fixed, size < 10 ? 1 : 0) + kUnits[unit];
}

std::string ShapeText(std::span<const std::int64_t> shape) {
  std::string text = "[";
  for (const std::int64_t extent : shape) text += Cat(text.size() > 1 ? "," : "", extent);
  return text + ']';
}

std::string Join(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) text += separator;
    text += parts[i];
  }
  return text;
}

}  // namespace ckptest::detail
