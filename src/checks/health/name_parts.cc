#include "checks/health/name_parts.h"

#include <algorithm>
#include <cstddef>

#include "text/natural_order.h"

namespace ckptest::detail {
namespace {

bool IsLetterOfName(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

// Takes the last part off `name`, with the dot or slash before it.
std::string_view PopLastPart(std::string_view& name) {
  std::size_t start = name.size();
  while (start > 0 && name[start - 1] != '.' && name[start - 1] != '/') --start;
  const std::string_view part = name.substr(start);
  name = name.substr(0, start == 0 ? 0 : start - 1);
  return part;
}

std::string_view PopLastWordPart(std::string_view& name) {
  std::string_view part = PopLastPart(name);
  while (IsNumberPart(part)) part = PopLastPart(name);
  return part;
}

}  // namespace

std::vector<std::string_view> DottedParts(std::string_view name) {
  std::vector<std::string_view> parts;
  for (std::size_t at = 0; at <= name.size();) {
    const std::size_t end = std::min(name.find_first_of("./", at), name.size());
    parts.push_back(name.substr(at, end - at));
    at = end + 1;
  }
  return parts;
}

bool IsNumberPart(std::string_view part) {
  return !part.empty() && std::ranges::all_of(part, IsDigit);
}

bool IsNumberedName(std::string_view name) {
  while (!name.empty()) {
    if (IsNumberPart(PopLastPart(name))) return true;
  }
  return false;
}

void NameWords::Append(std::string_view text) {
  words_.reserve(words_.size() + text.size() + 1);
  for (const char letter : text) {
    words_ += IsLetterOfName(letter) ? static_cast<char>(letter | ('a' - 'A')) : ' ';
  }
  words_ += ' ';
}

bool NameWords::HasAny(std::initializer_list<std::string_view> phrases) const {
  return std::ranges::any_of(
      phrases, [&](std::string_view phrase) { return words_.find(phrase) != std::string::npos; });
}

NameEnding EndingOfName(std::string_view name) {
  const std::string_view parameter = PopLastWordPart(name);
  return {PopLastWordPart(name), parameter};
}

NamePattern PatternOfName(std::string_view name) {
  std::string_view owner = name;
  PopLastPart(owner);
  std::string_view rest = owner;
  const std::string_view module = PopLastPart(rest);
  const std::size_t module_start = owner.size() - module.size();

  NamePattern pattern;
  pattern.has_nameless_module = IsNumberPart(module);
  std::size_t copied = 0;
  for (std::size_t at = 0; at < owner.size(); ++at) {
    if (!IsDigit(name[at])) continue;
    const std::size_t start = at;
    while (at < owner.size() && IsDigit(name[at])) ++at;
    if (start > module_start && IsLetterOfName(name[start - 1])) continue;
    pattern.text.append(name, copied, start - copied) += '#';
    pattern.numbers.push_back(name.substr(start, at - start));
    copied = at;
  }
  pattern.text.append(name, copied);
  return pattern;
}

}  // namespace ckptest::detail
