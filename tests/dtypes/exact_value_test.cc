#include "dtypes/exact_value.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <limits>
#include <random>
#include <string>

namespace ckptest::detail {
namespace {

template <class Integer>
void ExpectToldFromItsPredecessor(Integer whole) {
  SCOPED_TRACE(whole);
  const ExactValue value = whole;
  const ExactValue predecessor = whole - 1;
  EXPECT_EQ(value.As<Integer>(), whole);
  EXPECT_EQ(predecessor.As<Integer>(), whole - 1);
  EXPECT_EQ(value.nearest(), static_cast<double>(whole));
  EXPECT_EQ(value - predecessor, 1);
  EXPECT_TRUE(predecessor < value && predecessor != value);
  EXPECT_EQ(FigureBeside(value, predecessor), std::to_string(whole));
  EXPECT_EQ(FigureBeside(predecessor, value), std::to_string(whole - 1));
}

TEST(ExactValue, HoldsEvery64BitInteger) {
  ExpectToldFromItsPredecessor(std::numeric_limits<std::uint64_t>::max());
  ExpectToldFromItsPredecessor(std::numeric_limits<std::int64_t>::max());
  ExpectToldFromItsPredecessor(std::numeric_limits<std::int64_t>::min() + 1);
  ExpectToldFromItsPredecessor((std::int64_t{1} << 53) + 1);
  ExpectToldFromItsPredecessor(std::int64_t{0});
  std::mt19937_64 random(1);
  for (int i = 0; i < 1000; ++i) {
    ExpectToldFromItsPredecessor(random() >> i % 12);
    ExpectToldFromItsPredecessor(static_cast<std::int64_t>(random()) >> i % 12);
  }
}

TEST(ExactValue, TellsAnIntegerFromTheNearestFloat) {
  const ExactValue largest = std::numeric_limits<std::uint64_t>::max();
  EXPECT_EQ(0x1p64 - largest, 1);
  EXPECT_EQ(FigureBeside(0x1p64, largest), "18446744073709551616");
  EXPECT_EQ(FigureBeside(0.5, largest), "0.5");
  const ExactValue nan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_FALSE(nan == largest || nan < largest || nan > largest);
  EXPECT_EQ(FigureBeside(nan, largest), "NaN");
}

}  // namespace
}  // namespace ckptest::detail
