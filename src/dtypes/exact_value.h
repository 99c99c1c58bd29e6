// A value of any dtype. Unlike a double, it also holds every I64 and U64.
//
//   ExactValue(INT64_MAX) - ExactValue(INT64_MAX - 1)  // 1, where doubles would give 0.
#pragma once

#include <cmath>
#include <compare>
#include <concepts>
#include <cstdint>
#include <string>

namespace ckptest::detail {

class ExactValue {
 public:
  ExactValue() = default;  // Uninitialised, as a double is: buffers hold thousands.
  ExactValue(double value) : nearest_(value), rest_(0) {}

  template <std::integral Integer>
  requires(sizeof(Integer) == 8) ExactValue(Integer whole) {
    const Integer low_bits = whole & 0xFFFFFFFF;
    const auto high = static_cast<double>(whole - low_bits);
    const auto low = static_cast<double>(low_bits);
    nearest_ = high + low;
    rest_ = high - nearest_ + low;
  }

  double nearest() const { return nearest_; }
  double rest() const { return rest_; }  // 0, unless this is an integer that no double holds.

  // It must be a whole number that the type holds.
  template <std::integral Integer>
  Integer As() const {
    const double size = std::abs(nearest_);
    // The largest U64 values round up to 2^64, which wraps around to 0.
    const std::uint64_t bits = size < 0x1p64 ? static_cast<std::uint64_t>(size) : 0;
    return static_cast<Integer>((nearest_ < 0 ? -bits : bits) + static_cast<std::int64_t>(rest_));
  }

  friend std::partial_ordering operator<=>(const ExactValue&, const ExactValue&) = default;

  // The difference is rounded, but never to 0.
  friend double operator-(ExactValue left, ExactValue right) {
    return (left.nearest_ - right.nearest_) + (left.rest_ - right.rest_);
  }

 private:
  double nearest_;
  double rest_;
};

// As for doubles. Where a double cannot hold one of the two, integers are given in full.
std::string FigureBeside(ExactValue value, ExactValue other);

}  // namespace ckptest::detail
