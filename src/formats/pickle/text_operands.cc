// The operands that protocols 0 and 1 write as a line of text.
#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/pickle/operands.h"
#include "text/numbers.h"
#include "text/unicode.h"

namespace ckptest::detail::pickle {
namespace {

constexpr std::size_t kMaxShortLineBytes = 8192;  // Python prints no integer of over 4,300 digits.
constexpr std::size_t kMaxTupleTextItems = 6;

std::optional<std::uint32_t> HexAt(std::string_view text, std::size_t at, std::size_t digits) {
  if (text.size() - at < digits) return std::nullopt;
  std::uint32_t code = 0;
  const char* end = text.data() + at + digits;
  if (std::from_chars(text.data() + at, end, code, 16).ptr != end) return std::nullopt;
  return code;
}

// Python's raw-unicode-escape is Latin-1, with \uXXXX and \UXXXXXXXX for everything else.
std::optional<std::string> FromRawUnicodeEscape(std::string_view line) {
  std::u32string text;
  for (std::size_t at = 0; at < line.size();) {
    const auto letter = static_cast<unsigned char>(line[at++]);
    const char escaped = letter == '\\' && at < line.size() ? line[at] : '\0';
    if (escaped == 'u' || escaped == 'U') {
      const std::size_t digits = escaped == 'u' ? 4 : 8;
      const auto code = HexAt(line, at + 1, digits);
      if (!code || *code > 0x10ffff) return std::nullopt;
      text += static_cast<char32_t>(*code);
      at += 1 + digits;
    } else {
      text += letter;
      if (escaped == '\\') text += static_cast<unsigned char>(line[at++]);
    }
  }
  return Utf32ToUtf8(text);
}

// The repr() of one of Python 2's strings.
std::optional<std::string> FromStringRepr(std::string_view line) {
  const bool quoted =
      line.size() >= 2 && line[0] == line.back() && (line[0] == '\'' || line[0] == '"');
  if (!quoted) return std::nullopt;
  line = line.substr(1, line.size() - 2);
  constexpr std::string_view kEscapes = "\\'\"nrt";
  constexpr std::string_view kMeanings = "\\'\"\n\r\t";
  std::string text;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line[at] != '\\') {
      text += line[at];
      continue;
    }
    if (++at == line.size()) return std::nullopt;
    if (const std::size_t known = kEscapes.find(line[at]); known != kEscapes.npos) {
      text += kMeanings[known];
      continue;
    }
    const auto byte = line[at] == 'x' ? HexAt(line, at + 1, 2) : std::nullopt;
    if (!byte) return std::nullopt;
    text += static_cast<char>(*byte);
    at += 2;
  }
  return text;
}

}  // namespace

std::string OperandReader::LineOfAtMost(std::size_t bytes) {
  std::string line;
  for (char letter = Take(1)[0]; letter != '\n'; letter = Take(1)[0]) {
    if (line.size() == bytes) Fail("a name or a number does not end");
    line += letter;
  }
  return line;
}

std::string OperandReader::Line() { return LineOfAtMost(kMaxShortLineBytes); }

std::size_t OperandReader::DecimalIndex() {
  const auto index = ParseNumber<std::uint32_t>(Line());
  if (!index) Fail("the number of an object is malformed");
  return *index;
}

// Python 2 writes 64-bit integers like this in every protocol.
Value OperandReader::DecimalInt() {
  std::string line = Line();
  if (line == "00" || line == "01") return Value::Int(line == "01" ? 1 : 0, Kind::kBool);
  if (line.ends_with('L')) line.pop_back();
  return IntegerOf(line);
}

Value OperandReader::IntegerOf(std::string_view digits) {
  if (const auto number = ParseNumber<std::int64_t>(digits)) return Value::Int(*number);
  const std::string_view magnitude = digits.substr(digits.starts_with('-') ? 1 : 0);
  if (magnitude.empty() || magnitude.find_first_not_of("0123456789") != magnitude.npos) {
    Fail("an integer is malformed");
  }
  return arena_.NewString(Kind::kBigInt, digits);
}

Value OperandReader::DecimalFloat() {
  const auto number = ParseNumber<double>(Line());
  if (!number) Fail("a float is malformed");
  return Value::Float(*number);
}

Value OperandReader::EscapedUnicode() {
  const auto text = FromRawUnicodeEscape(LongLine());
  if (!text) Fail("a string has a malformed escape");
  return arena_.NewString(Kind::kText, *text);
}

Value OperandReader::QuotedString() {
  const auto text = FromStringRepr(LongLine());
  if (!text) Fail("a string has malformed quotes or escapes");
  return arena_.NewString(Kind::kText, *text);
}

// Of "('storage', <class 'torch.FloatStorage'>, '0', 'cpu', 6)". It stops at the first item that is
// not as simple as these, such as the source code of a class.
Value OperandReader::TupleText() {
  constexpr std::string_view kClass = "<class '";
  const std::string line = LongLine();
  if (!line.starts_with('(') || !line.ends_with(')')) return arena_.NewString(Kind::kText, line);
  std::string_view rest = std::string_view(line).substr(1, line.size() - 2);
  std::vector<Value> items;
  while (!rest.empty() && items.size() < kMaxTupleTextItems) {
    const std::string_view item = rest.substr(0, rest.find(", "));
    rest.remove_prefix(std::min(item.size() + 2, rest.size()));
    if (item.size() > kMaxShortLineBytes) break;
    if (item == "None") {
      items.emplace_back();
    } else if (item.starts_with(kClass) && item.substr(kClass.size()).ends_with("'>")) {
      const std::string_view name = item.substr(kClass.size(), item.size() - kClass.size() - 2);
      items.push_back(arena_.NewString(Kind::kGlobal, name));
    } else if (const auto number = ParseNumber<std::int64_t>(item)) {
      items.push_back(Value::Int(*number));
    } else {
      const auto text = FromStringRepr(item);
      items.push_back(arena_.NewString(Kind::kText, text ? *text : item));
      if (!text) break;
    }
  }
  return arena_.NewTuple(items);
}

}  // namespace ckptest::detail::pickle
