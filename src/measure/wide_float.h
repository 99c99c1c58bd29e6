// A double whose exponent cannot run out, for sums of squares. It rounds as a double does, so
// results are the same on every CPU.
//
//   const WideFloat side = 3e300;
//   static_cast<double>(Sqrt(side * side));  // 3e300, where a double would give infinity.
#pragma once

#include <cmath>
#include <compare>

namespace ckptest::detail {

class WideFloat {
 public:
  WideFloat() = default;
  WideFloat(double value) : WideFloat(value, 0) {}
  static WideFloat PowerOfTwo(int exponent);

  // Infinity or zero, if it is out of a double's range.
  explicit operator double() const {
    return steps_ == 0 ? digits_ : std::ldexp(digits_, steps_ * kStepBits);
  }

  // A sum stays far enough inside a double's range that it need not be rescaled.
  WideFloat& operator+=(WideFloat other) {
    if (steps_ != other.steps_) [[unlikely]] {
      return *this = SumAcrossSteps(*this, other);
    }
    digits_ += other.digits_;
    return *this;
  }

  friend WideFloat operator+(WideFloat left, WideFloat right) { return left += right; }
  friend WideFloat operator-(WideFloat left, WideFloat right) { return left += -right; }
  friend WideFloat operator-(WideFloat value) {
    value.digits_ = -value.digits_;
    return value;
  }
  friend WideFloat operator*(WideFloat left, WideFloat right) {
    return {left.digits_ * right.digits_, left.steps_ + right.steps_};
  }
  friend WideFloat operator/(WideFloat left, WideFloat right) {
    return {left.digits_ / right.digits_, left.steps_ - right.steps_};
  }

  friend std::partial_ordering operator<=>(WideFloat left, WideFloat right) {
    if (left.steps_ == right.steps_) return left.digits_ <=> right.digits_;
    return SumAcrossSteps(left, -right).digits_ <=> 0.0;
  }
  friend bool operator==(WideFloat left, WideFloat right) { return std::is_eq(left <=> right); }

  friend WideFloat Abs(WideFloat value) {
    value.digits_ = std::abs(value.digits_);
    return value;
  }
  friend WideFloat Sqrt(WideFloat value) { return {std::sqrt(value.Even()), value.steps_ >> 1}; }
  friend WideFloat RootOfRatio(WideFloat top, WideFloat bottom);

 private:
  static constexpr int kStepBits = 512;
  static constexpr double kStep = 0x1p512;
  static constexpr double kHalfStep = 0x1p256;

  WideFloat(double digits, int steps) : digits_(digits), steps_(steps) {
    const double size = std::abs(digits);
    if (!(size < kHalfStep && size >= 1 / kHalfStep) && (size != 0 || steps != 0)) [[unlikely]] {
      *this = Rescaled(*this);
    }
  }

  static WideFloat Rescaled(WideFloat value);
  static WideFloat SumAcrossSteps(WideFloat left, WideFloat right);
  // The digits, with the steps rounded down to an even number.
  double Even() const { return steps_ % 2 == 0 ? digits_ : digits_ * kStep; }

  // The value is digits_ * kStep^steps_. Everyday values, infinities and NaN have no steps.
  double digits_ = 0;
  int steps_ = 0;
};

inline WideFloat Square(WideFloat value) { return value * value; }

// Sqrt(top / bottom) with a single rounding, so that an error of exactly a tenth gives 0.1.
WideFloat RootOfRatio(WideFloat top, WideFloat bottom);

}  // namespace ckptest::detail
