#include <algorithm>
#include <array>
#include <limits>

#include "checks/fidelity/faithful/peaks.h"
#include "dtypes/dtype_table.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "checks/fidelity/faithful/peaks_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Keeps the larger magnitude of each two neighbours, and returns how many there are. Without their
// signs, the bits of floats have the order of integers. `out` may be `in`.
template <class Bits>
HWY_INLINE std::size_t HalvePeaks(const Bits* in, std::size_t count, Bits* out) {
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
  std::size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<Bits> d;
  for (const std::size_t lanes = hn::Lanes(d); i + 2 * lanes <= count; i += 2 * lanes) {
    const auto low = hn::And(hn::LoadU(d, in + i), hn::Set(d, kMagnitude));
    const auto high = hn::And(hn::LoadU(d, in + i + lanes), hn::Set(d, kMagnitude));
    hn::StoreU(hn::Max(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low)), d, out + i / 2);
  }
#endif
  for (; i < count; i += 2) {
    out[i / 2] = std::max<Bits>(in[i] & kMagnitude, in[std::min(i + 1, count - 1)] & kMagnitude);
  }
  return (count + 1) / 2;
}

template <class Bits>
HWY_INLINE void FindPeaksAs(DType dtype, const std::byte* bytes, std::size_t count,
                            std::size_t group, float* peaks) {
  constexpr std::size_t kPiece = 8 * kLargestPeakGroup;
  alignas(64) std::array<Bits, kPiece / 2> halved;
  for (std::size_t at = 0; at < count; at += kPiece) {
    const Bits* in = reinterpret_cast<const Bits*>(bytes) + at;
    std::size_t left = std::min(kPiece, count - at);
    for (std::size_t width = 1; width < group; width *= 2, in = halved.data()) {
      left = HalvePeaks(in, left, halved.data());
    }
    Decode(dtype, reinterpret_cast<const std::byte*>(in), std::span(peaks + at / group, left));
  }
}

void FindPeaksKernel(DType dtype, const std::byte* bytes, std::size_t count, std::size_t group,
                     float* peaks) {
  if (dtype == DType::kF32) return FindPeaksAs<std::int32_t>(dtype, bytes, count, group, peaks);
  FindPeaksAs<std::int16_t>(dtype, bytes, count, group, peaks);
}

}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(FindPeaksKernel);

std::vector<float> PeaksOfGroups(DType dtype, std::span<const std::byte> bytes,
                                 std::int64_t group) {
  const std::size_t count = bytes.size() / Info(dtype).block_bytes;
  std::vector<float> peaks((count + group - 1) / group);
  HWY_DYNAMIC_DISPATCH(FindPeaksKernel)(dtype, bytes.data(), count, group, peaks.data());
  return peaks;
}

}  // namespace ckptest::detail
#endif
