#include "diagnosis/diagnose.h"

#include <array>
#include <cstddef>
#include <ostream>

#include "diagnosis/causes.h"

namespace ckptest {
namespace detail {
namespace {

// The first to answer wins, so a cause comes before any vaguer one that also fits it. A swap comes
// last: it needs the other tensors, and a diagnosis without them should otherwise be the same.
constexpr std::array kCauseFinders = {FindAllZeroed,    FindReinterpreted, FindNarrowed,
                                      FindShifted,      FindScaled,        FindTransposed,
                                      FindRopePermuted, FindRowsRegrouped, FindScaledRows,
                                      FindZeroedRun,    FindLocalDamage,   FindSwapped};

}  // namespace

Diagnosis DiagnoseSuspect(const Suspect& suspect) {
  if (suspect.actual.size() != suspect.reference.size() || suspect.actual.size() == 0) return {};
  Inquiry inquiry(suspect);
  if (inquiry.sums().reference_nonfinite > 0) return {};
  if (inquiry.misshapen()) return FindTransposed(inquiry).value_or(Diagnosis{});
  if (inquiry.worst().position < 0) return {};
  for (const auto find : kCauseFinders) {
    if (std::optional<Diagnosis> found = find(inquiry)) return *found;
  }
  return {};
}

}  // namespace detail

std::string_view Name(Cause cause) {
  constexpr std::array<std::string_view, 11> kNames = {
      "unknown", "transposed", "rope-permuted", "rows-regrouped", "swapped",     "scaled",
      "shifted", "narrowed",   "reinterpreted", "zeroed",         "local-damage"};
  const auto index = static_cast<std::size_t>(cause);
  return kNames[index < kNames.size() ? index : 0];
}

std::ostream& operator<<(std::ostream& out, Cause cause) { return out << Name(cause); }

Diagnosis Diagnose(const Checkpoint& actual, const Checkpoint& reference, std::string_view name) {
  return detail::DiagnoseSuspect({.actual = actual.at(name),
                                  .reference = reference.at(name),
                                  .all_actual = actual,
                                  .all_reference = reference,
                                  .name = std::string(name)});
}

}  // namespace ckptest
