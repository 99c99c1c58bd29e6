// The largest magnitude in each group of neighbouring values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ckptest/dtype.h"

namespace ckptest::detail {

inline constexpr std::int64_t kLargestPeakGroup = 1024;

// `bytes` are aligned values of F32, F16 or BF16. `group` is a power of two from 2 to
// kLargestPeakGroup, and the last group may be short.
std::vector<float> PeaksOfGroups(DType dtype, std::span<const std::byte> bytes, std::int64_t group);

}  // namespace ckptest::detail
