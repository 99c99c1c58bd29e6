#include "cli/wording.h"

#include <array>
#include <cmath>
#include <sstream>

#include "text/text.h"

namespace ckptest::detail::cli {

std::string CheckpointText(const Checkpoint& checkpoint) {
  std::ostringstream text;
  text << checkpoint;
  return text.str();
}

std::string ErrorLine(std::string_view message) { return Cat("ckptest: ", message, '\n'); }

std::string_view OutcomeWord(Outcome outcome) {
  return outcome == Outcome::kHolds ? "PASS" : outcome == Outcome::kViolated ? "FAIL" : "ERROR";
}

std::string Decimal(double value, std::chars_format format, int decimals) {
  if (std::isnan(value)) return "nan";
  std::array<char, 400> text = {};  // The largest double has 309 digits.
  char* const end = text.data() + text.size();
  return {text.data(), std::to_chars(text.data(), end, value, format, decimals).ptr};
}

}  // namespace ckptest::detail::cli
