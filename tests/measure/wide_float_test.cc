#include "measure/wide_float.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <random>

namespace ckptest::detail {
namespace {

double Narrow(WideFloat value) { return static_cast<double>(value); }

TEST(WideFloat, RoundsAsADoubleDoesAtAnyExponent) {
  std::mt19937_64 random(1);
  const auto draw = [&] {
    return std::ldexp(static_cast<double>(static_cast<std::int64_t>(random())),
                      -static_cast<int>(random() % 120));
  };
  for (int exponent = -2500; exponent <= 2500; ++exponent) {
    SCOPED_TRACE(exponent);
    const WideFloat unit = WideFloat::PowerOfTwo(exponent);
    const double x = draw();
    const double y = draw();
    const WideFloat left = x * unit;
    const WideFloat right = y * unit;
    ASSERT_EQ(Narrow((left + right) / unit), x + y);
    ASSERT_EQ(Narrow((left - right) / unit), x - y);
    ASSERT_EQ(Narrow(left * right / Square(unit)), x * y);
    ASSERT_EQ(Narrow(left / right), x / y);
    ASSERT_EQ(Narrow(Sqrt(Abs(left) * unit) / unit), std::sqrt(std::abs(x)));
    ASSERT_EQ(Narrow(left), std::ldexp(x, exponent));
    ASSERT_EQ(left < right, x < y);
    ASSERT_EQ(left > 0, x > 0);
    ASSERT_TRUE(left - x * unit == 0 && 0 + left == left);
  }
}

TEST(WideFloat, HoldsTheSquareOfAnyDouble) {
  using Limits = std::numeric_limits<double>;
  for (const double value : {Limits::denorm_min(), Limits::min(), 1e-300, 1e300, Limits::max()}) {
    EXPECT_EQ(Narrow(Sqrt(Square(value))), value);
  }
  EXPECT_EQ(Narrow(Sqrt(Square(1e300) + Square(1e-300))), 1e300);
  EXPECT_TRUE(Square(Limits::max()) < Limits::infinity());
  EXPECT_EQ(Narrow(Square(1e-300) / 0), Limits::infinity());
  EXPECT_TRUE(std::isnan(Narrow(Square(1e300) + Limits::quiet_NaN())));
}

// A tolerance is met by an error that is exactly at it.
TEST(WideFloat, RoundsTheRootOfARatioOnce) {
  for (int top = 0; top <= 30; ++top) {
    for (int bottom = 1; bottom <= 100; ++bottom) {
      for (const WideFloat count : {WideFloat(7), 3 * WideFloat::PowerOfTwo(-1290)}) {
        ASSERT_EQ(Narrow(RootOfRatio(count * top * top, count * bottom * bottom)),
                  static_cast<double>(top) / bottom);
      }
    }
  }
}

}  // namespace
}  // namespace ckptest::detail
