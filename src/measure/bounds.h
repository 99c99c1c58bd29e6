// Holding a distance against a tolerance.
#pragma once

#include <cstdint>
#include <string>

#include "ckptest/compare.h"
#include "ckptest/tolerance.h"

namespace ckptest::detail {

// Throws UsageError for a tolerance with no bound, or with one that nothing can meet or break.
void Validate(const Tolerance& tolerance);

// Validates `tolerance` now, and gives it for every tensor.
ToleranceFor ForEveryTensor(const Tolerance& tolerance);

bool IsWithin(const Distance& distance, const Tolerance& tolerance);

// The largest ratio of an error to its bound, by which offenders are ranked. Never NaN.
double Excess(const Distance& distance, const Tolerance& tolerance);

// `over`, or its default for a tensor of this shape.
Over ResolveOver(const Tolerance& tolerance, const Shape& shape);

}  // namespace ckptest::detail
