#include "measure/bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "text/text.h"

namespace ckptest::detail {
namespace {

// With a bound of 0 every ratio would be infinite, and the offenders could not be ranked.
double ErrorOverBound(double error, double bound) { return error / std::max(bound, 1e-100); }

}  // namespace

void RequireErrorBound(const char* name, const std::optional<double>& bound) {
  if (bound && !(*bound >= 0 && std::isfinite(*bound))) {
    throw UsageError(
        Cat("the bound on ", name, " must be finite and not negative, and it is ", Exact(*bound)));
  }
}

void Validate(const Tolerance& tolerance) {
  if (!tolerance.relerr && !tolerance.cos && !tolerance.max_abs) {
    throw UsageError(
        "the tolerance has no bound; give relerr, cos or max_abs, as in {.relerr = 0.01}");
  }
  RequireErrorBound("relerr", tolerance.relerr);
  RequireErrorBound("max_abs", tolerance.max_abs);
  if (tolerance.cos && !(*tolerance.cos >= -1 && *tolerance.cos <= 1)) {
    throw UsageError("the bound on cos must be from -1 to 1, and it is " + Exact(*tolerance.cos));
  }
  if (tolerance.cos == -1 && !tolerance.relerr && !tolerance.max_abs) {
    throw UsageError("cos >= -1 is no bound: every pair of tensors meets it");
  }
}

ToleranceFor ForEveryTensor(const Tolerance& tolerance) {
  Validate(tolerance);
  return [tolerance](const std::string&, const Tensor&) { return tolerance; };
}

bool IsWithin(const Distance& distance, const Tolerance& tolerance) {
  return !std::isnan(distance.cos) && (!tolerance.relerr || distance.relerr <= *tolerance.relerr) &&
         (!tolerance.cos || distance.cos >= *tolerance.cos) &&
         (!tolerance.max_abs || distance.max_abs <= *tolerance.max_abs);
}

double Excess(const Distance& distance, const Tolerance& tolerance) {
  if (std::isnan(distance.cos) || std::isnan(distance.relerr)) {
    return std::numeric_limits<double>::infinity();
  }
  double excess = 0;
  if (tolerance.relerr) excess = ErrorOverBound(distance.relerr, *tolerance.relerr);
  if (tolerance.max_abs) {
    excess = std::max(excess, ErrorOverBound(distance.max_abs, *tolerance.max_abs));
  }
  // 1 - cos grows as the square of an error.
  if (tolerance.cos) {
    excess = std::max(excess, std::sqrt(ErrorOverBound(1 - distance.cos, 1 - *tolerance.cos)));
  }
  return excess;
}

}  // namespace ckptest::detail
