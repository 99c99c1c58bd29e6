#include "diagnosis/diagnose.h"

#include <ostream>

#include "diagnosis/causes.h"
#include "io/float_environment.h"
#include "io/read_watch.h"

namespace ckptest {
namespace detail {
namespace {

Diagnosis TryEveryCause(const Suspect& suspect) {
  Inquiry inquiry(suspect);
  if (inquiry.sums().reference_nonfinite > 0) return {};
  if (inquiry.misshapen()) {
    TryTransposed(inquiry);
  } else if (inquiry.worst().position >= 0) {
    // Zeros would also fit an offset, or an underflow.
    if (inquiry.all_zero()) TryZeroed(inquiry);
    for (const CauseRow& row : kCauses) {
      if (!inquiry.settled()) row.attempt(inquiry);
    }
  }
  return inquiry.best() ? inquiry.best()->diagnosis : Diagnosis{};
}

}  // namespace

Diagnosis DiagnoseSuspect(const Suspect& suspect) {
  if (suspect.actual.size() != suspect.reference.size() || suspect.actual.size() == 0) return {};
  return WatchingReads([&] { return TryEveryCause(suspect); });
}

}  // namespace detail

std::string_view Name(Cause cause) {
  for (const detail::CauseRow& row : detail::kCauses) {
    if (row.cause == cause) return row.name;
  }
  return "unknown";
}

std::ostream& operator<<(std::ostream& out, Cause cause) { return out << Name(cause); }

Diagnosis Diagnose(const Checkpoint& actual, const Checkpoint& reference, std::string_view name) {
  const detail::DefaultFloatEnvironment environment;
  return detail::DiagnoseSuspect({.actual = actual.at(name),
                                  .reference = reference.at(name),
                                  .all_actual = actual,
                                  .all_reference = reference,
                                  .name = std::string(name)});
}

}  // namespace ckptest
