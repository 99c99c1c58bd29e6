#include "measure/diagnosis/diagnose.h"

#include <array>
#include <cstddef>
#include <ostream>

namespace ckptest {
namespace detail {
namespace {

using CauseFinder = std::optional<Diagnosis> (*)(const Suspect&);

constexpr std::array<CauseFinder, 0> kCauseFinders = {};

}  // namespace

Diagnosis DiagnoseSuspect(const Suspect& suspect) {
  for (const CauseFinder find : kCauseFinders) {
    if (std::optional<Diagnosis> found = find(suspect)) return *found;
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
