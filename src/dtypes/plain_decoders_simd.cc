#include "dtypes/plain_decoders.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dtypes/plain_decoders_simd.cc"
#include <hwy/foreach_target.h>

#include "dtypes/float_loads-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {

template <class Format>
void DecodeHalves(DType dtype, const std::byte* in, std::int64_t count, float* out) {
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(FloatTag()));
  std::int64_t i = 0;
  // Highway's one-lane loads need aligned addresses, which `in` may not have.
  if (HWY_TARGET != HWY_SCALAR) {
    for (; i + lanes <= count; i += lanes)
      hn::StoreU(Format::Load(in + 2 * i), FloatTag(), out + i);
  }
  for (; i < count; ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, in + 2 * i, sizeof bits);
    out[i] = FloatOfBits(dtype, bits);
  }
}

void DecodeF16Lanes(const std::byte* in, std::int64_t count, float* out) {
  DecodeHalves<F16Lanes>(DType::kF16, in, count, out);
}

void DecodeBF16Lanes(const std::byte* in, std::int64_t count, float* out) {
  DecodeHalves<BF16Lanes>(DType::kBF16, in, count, out);
}

void WidenF32Lanes(const std::byte* in, std::int64_t count, double* out) {
  std::int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<double> doubles;
  const hn::Rebind<float, decltype(doubles)> floats;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(doubles));
  for (; i + lanes <= count; i += lanes) {
    const auto narrow = hn::LoadU(floats, reinterpret_cast<const float*>(in + 4 * i));
    hn::StoreU(hn::PromoteTo(doubles, narrow), doubles, out + i);
  }
#endif
  DecodeNative<float>(in + 4 * i, count - i, out + i);
}

}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(DecodeF16Lanes);
HWY_EXPORT(DecodeBF16Lanes);
HWY_EXPORT(WidenF32Lanes);

void DecodeF16(const std::byte* in, std::int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(DecodeF16Lanes)(in, count, out);
}

void DecodeBF16(const std::byte* in, std::int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(DecodeBF16Lanes)(in, count, out);
}

void WidenF32(const std::byte* in, std::int64_t count, double* out) {
  HWY_DYNAMIC_DISPATCH(WidenF32Lanes)(in, count, out);
}

}  // namespace ckptest::detail
#endif
