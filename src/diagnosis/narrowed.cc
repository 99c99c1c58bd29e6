// Values that passed through a 16-bit float on the way.
#include <array>
#include <bit>

#include "diagnosis/causes.h"
#include "dtypes/floats.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

double RoundedThrough(DType dtype, double value) {
  std::array<std::byte, 8> bytes;
  EncodeFloats(dtype, std::span(&value, 1), bytes.data());
  Decode(dtype, bytes.data(), std::span(&value, 1));
  return value;
}

double TruncatedToBF16(double value) {
  const auto single = static_cast<float>(RoundedThrough(DType::kF32, value));
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(single) & 0xFFFF0000);
}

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
std::optional<Diagnosis> FindNarrowed(Inquiry& inquiry) {
  // Any small error in a few round numbers looks like this.
  constexpr std::int64_t kFewestValues = 16;
  if (inquiry.size() < kFewestValues) return std::nullopt;
  const auto attempt = [&](const std::string& what, const UndoValue& undo) {
    if (!inquiry.Screen(undo)) return std::optional<Diagnosis>();
    return inquiry.Conclude(Cause::kNarrowed, what, TryOnSample(inquiry.Proof(), undo));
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
    if (auto found = attempt(Cat("values were", how), narrow_reference)) return found;
    if (auto found = attempt(Cat("the reference's values were", how), narrow_actual)) return found;
  }
  return std::nullopt;
}

}  // namespace ckptest::detail
