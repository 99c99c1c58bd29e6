#include "text/numbers.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>

#include "support/testing.h"

namespace ckptest {
namespace {

using detail::ParseNumber;

TEST(ParseNumber, ReadsWhatPythonPrints) {
  using Limits = std::numeric_limits<double>;
  EXPECT_EQ(ParseNumber<double>("0.1"), 0.1);
  EXPECT_EQ(ParseNumber<double>("-1e+16"), -1e16);
  EXPECT_EQ(ParseNumber<double>("5e-324"), Limits::denorm_min());
  EXPECT_EQ(ParseNumber<double>("1.7976931348623157e+308"), Limits::max());
  EXPECT_EQ(ParseNumber<double>("-inf"), -Limits::infinity());
  EXPECT_TRUE(std::isnan(ParseNumber<double>("nan").value()));
  EXPECT_EQ(ParseNumber<std::int8_t>("-128"), -128);
}

TEST(ParseNumber, RefusesAnythingMore) {
  for (const char* text : {"", " 1", "1 ", "+1", "0x10", "1,5", "1e", "-", "1e999", "1e-999"}) {
    EXPECT_EQ(ParseNumber<double>(text), std::nullopt) << text;
    EXPECT_EQ(ParseNumber<int>(text), std::nullopt) << text;
  }
  EXPECT_EQ(ParseNumber<double>(std::string_view("1\0", 2)), std::nullopt);
  EXPECT_EQ(ParseNumber<std::int8_t>("128"), std::nullopt);
}

}  // namespace
}  // namespace ckptest
