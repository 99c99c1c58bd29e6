#include "dtypes/strided_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dtypes/strided_bytes_simd.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Each load starts at a wanted byte, so one pattern picks the wanted bytes out of all of them.
// A masked byte is at most the mask, so the running maximum reaches it only on a match.
template <std::size_t kMaxLanes>
HWY_INLINE bool SearchInLanes(std::uint8_t mask, const std::uint8_t* bytes, std::size_t size,
                              std::size_t stride) {
  const hn::CappedTag<std::uint8_t, kMaxLanes> d;
  std::uint8_t wanted[kMaxLanes] = {};
  std::size_t step = 0;
  for (; step < hn::Lanes(d); step += stride) wanted[step] = mask;

  const auto pattern = hn::LoadU(d, wanted);
  auto greatest = hn::Zero(d);
  std::size_t at = 0;
  HWY_UNROLL(4)
  for (std::size_t loads = size / step; loads > 0; --loads, at += step) {
    greatest = hn::Max(greatest, hn::And(hn::LoadU(d, bytes + at), pattern));
  }
  for (; at < size; at += stride) {
    if ((bytes[at] & mask) == mask) return true;
  }
  return !hn::AllFalse(d, hn::Eq(greatest, hn::Set(d, mask)));
}

// A wide load that holds one wanted byte would only straddle cache lines.
bool SearchBytes(std::uint8_t mask, const std::uint8_t* bytes, std::size_t size,
                 std::size_t stride) {
  return stride < hn::Lanes(hn::CappedTag<std::uint8_t, 64>())
             ? SearchInLanes<64>(mask, bytes, size, stride)
             : SearchInLanes<4>(mask, bytes, size, stride);
}

}  // namespace
}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(SearchBytes);

bool AnyByteHasAll(std::uint8_t mask, std::span<const std::byte> bytes, std::size_t stride) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(bytes.data());
  return HWY_DYNAMIC_DISPATCH(SearchBytes)(mask, first, bytes.size(), stride);
}

}  // namespace ckptest::detail
#endif
