#include "measure/wide_float.h"

#include <cmath>
#include <utility>

namespace ckptest::detail {

WideFloat WideFloat::PowerOfTwo(int exponent) {
  return {std::ldexp(1.0, exponent % kStepBits), exponent / kStepBits};
}

WideFloat WideFloat::Rescaled(WideFloat value) {
  if (value.digits_ == 0 || !std::isfinite(value.digits_)) {
    value.steps_ = 0;
    return value;
  }
  for (; std::abs(value.digits_) >= kHalfStep; ++value.steps_) value.digits_ /= kStep;
  for (; std::abs(value.digits_) < 1 / kHalfStep; --value.steps_) value.digits_ *= kStep;
  return value;
}

WideFloat WideFloat::SumAcrossSteps(WideFloat left, WideFloat right) {
  if (left.digits_ == 0) return right;
  if (right.digits_ == 0) return left;
  if (left.steps_ < right.steps_) std::swap(left, right);
  return {left.digits_ + std::ldexp(right.digits_, (right.steps_ - left.steps_) * kStepBits),
          left.steps_};
}

WideFloat RootOfRatio(WideFloat top, WideFloat bottom) {
  const WideFloat ratio = top / bottom;
  const double square = ratio.Even();
  if (!std::isnormal(square)) return Sqrt(ratio);
  // One step of Newton's method, from what the division and the root each rounded away.
  const double root = std::sqrt(square);
  const double share_lost =
      std::fma(-(top.digits_ / bottom.digits_), bottom.digits_, top.digits_) / top.digits_;
  const double shortfall = std::fma(-root, root, square) + square * share_lost;
  return {root + shortfall / (2 * root), ratio.steps_ >> 1};
}

}  // namespace ckptest::detail
