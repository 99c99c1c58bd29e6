#include "cli/wording.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>
#include <utility>

#include "formats/limits.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

// Applied in this order.
constexpr std::pair<std::string_view, std::string_view> kCommandTerms[] = {
    {"StripPrefixes makes", "--strip-prefix makes"},
    {"InHuggingFaceLayout", "--hf-layout"},
    {", or call Lock::Of(checkpoint).Write(path)", ""},
    {"Lock::Of", "the lock"},
    {"and perhaps max_expansion", "and perhaps --max-expansion"},
};

// Removes and returns a run of digits, or else one character.
std::string_view TakeNaturalToken(std::string_view& text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string_view token = text.substr(0, std::max<std::size_t>(digits, 1));
  text.remove_prefix(token.size());
  return token;
}

}  // namespace

std::string InCommandTerms(std::string message) {
  for (const auto& [in_cpp, in_flags] : kCommandTerms) ReplaceAll(message, in_cpp, in_flags);
  for (const OpenLimit& limit : kOpenLimits) {
    ReplaceAll(message, Cat("OpenOptions::", limit.name), limit.flag);
  }
  return message;
}

std::string CheckpointText(const Checkpoint& checkpoint) {
  std::ostringstream text;
  text << checkpoint;
  return text.str();
}

std::string_view OutcomeWord(Outcome outcome) {
  return outcome == Outcome::kHolds ? "PASS" : outcome == Outcome::kViolated ? "FAIL" : "ERROR";
}

std::string Decimal(double value, std::chars_format format, int decimals) {
  if (std::isnan(value)) return "nan";
  std::array<char, 400> text = {};  // The largest double has 309 digits.
  char* const end = text.data() + text.size();
  return {text.data(), std::to_chars(text.data(), end, value, format, decimals).ptr};
}

bool InNaturalOrder(std::string_view left, std::string_view right) {
  const auto is_number = [](std::string_view token) { return token[0] >= '0' && token[0] <= '9'; };
  while (!left.empty() && !right.empty()) {
    const std::string_view a = TakeNaturalToken(left);
    const std::string_view b = TakeNaturalToken(right);
    if (is_number(a) && is_number(b) && a.size() != b.size()) return a.size() < b.size();
    if (a != b) return a < b;
  }
  return !right.empty();
}

void ReplaceAll(std::string& text, std::string_view from, std::string_view to) {
  std::string replaced;
  std::size_t done = 0;
  for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, done)) {
    replaced.append(text, done, at - done).append(to);
    done = at + from.size();
  }
  if (done > 0) text = replaced.append(text, done);
}

std::string Markup(std::string_view text) {
  std::string markup = Escape(text);
  ReplaceAll(markup, "&", "&amp;");
  ReplaceAll(markup, "<", "&lt;");
  ReplaceAll(markup, ">", "&gt;");
  ReplaceAll(markup, "\"", "&quot;");
  return markup;
}

}  // namespace ckptest::detail::cli
