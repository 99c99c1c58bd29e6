// The inner loop of the health check.
#pragma once

#include <cstdint>
#include <span>

namespace ckptest::detail {

inline constexpr std::int64_t kStripeValues = 256;

// Gives the largest magnitude in each stripe of `values`, which is not finite if any value is not.
// `values` is a whole number of stripes. Returns how many values are zero.
std::int64_t FindStripePeaks(std::span<const float> values, float* peaks);

// The same for the bits of F16 or BF16 values, which need no decoding. Returns whether any is zero.
bool FindHalfWordPeaks(std::span<const std::uint16_t> values, std::uint16_t* peaks);

}  // namespace ckptest::detail
