// Values that passed through a 16-bit float on the way.
#include <array>

#include "diagnosis/causes.h"
#include "diagnosis/rounding.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

struct Narrowing {
  std::string_view text;
  double (*apply)(double);
};

constexpr std::array<Narrowing, 3> kNarrowings = {{
    {"BF16", [](double value) { return RoundedThrough(DType::kBF16, value); }},
    {"F16", [](double value) { return RoundedThrough(DType::kF16, value); }},
    {"BF16, by truncation", TruncatedToBF16},
}};

}  // namespace

// Lost bits cannot be put back, so the other side is narrowed too.
void TryNarrowed(Inquiry& inquiry) {
  // Any small error in a few round numbers looks like this.
  constexpr std::int64_t kFewestValues = 16;
  if (inquiry.size() < kFewestValues) return;
  const auto attempt = [&](const std::string& what, const UndoValue& undo) {
    if (inquiry.settled() || !inquiry.Screen(undo)) return;
    inquiry.Conclude(Cause::kNarrowed, what, TryOnSample(inquiry.Proof(), undo));
  };
  for (const Narrowing& narrowing : kNarrowings) {
    const auto narrow_reference = [&](ActualAndReference found) {
      found.reference = narrowing.apply(found.reference);
      return found;
    };
    const auto narrow_actual = [&](ActualAndReference found) {
      found.actual = narrowing.apply(found.actual);
      return found;
    };
    const std::string how = Cat(" narrowed through ", narrowing.text);
    attempt(Cat("values were", how), narrow_reference);
    attempt(Cat("the reference's values were", how), narrow_actual);
  }
}

}  // namespace ckptest::detail
