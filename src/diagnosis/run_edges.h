// Finds how far damage extends from a damaged value, in a number of reads that grows only with the
// logarithm of its length.
#pragma once

#include <cstdint>
#include <functional>

#include "diagnosis/sampler.h"

namespace ckptest::detail {

// Positive for a value that looks damaged and negative for one that looks sound, in proportion to
// how sure that is. A run ends where the sum of these peaks.
using DamageScore = std::function<double(double actual, double reference)>;

// The run about `anchor`, in a tensor of `size` values. It may bridge `gap` sound ones.
Stretch GrowRun(PairSampler& sampler, std::int64_t size, std::int64_t anchor, std::int64_t gap,
                const DamageScore& score);

}  // namespace ckptest::detail
