// The SIMD kernels of comparisons and summaries. They are quick and may be wrong: lanes can
// overflow or underflow, and a non-finite value spoils every sum. The callers check, and then redo
// the run in a wider type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ckptest/dtype.h"

namespace ckptest::detail {

// The most values that a kernel may be given while its sums keep their accuracy.
inline constexpr std::int64_t kMaxKernelValues = 8192;

struct LaneSums {
  double diff_squares = 0;
  double actual_squares = 0;
  double reference_squares = 0;
  double max_abs = 0;
  double reference_max_abs = 0;
  double actual_max_abs = 0;  // Only in f64 lanes.
  double dot = 0;             // Only in f64 lanes.
};

// Values of F32, F16 or BF16, aligned to their width.
struct LaneInput {
  DType dtype;
  const std::byte* bytes;
};

inline bool LoadsIntoLanes(DType dtype) {
  return dtype == DType::kF32 || dtype == DType::kF16 || dtype == DType::kBF16;
}

LaneSums SumInF32Lanes(LaneInput actual, LaneInput reference, std::int64_t count);
LaneSums SumInF64Lanes(const double* actual, const double* reference, std::int64_t count);

struct LaneStats {
  double min = 0;
  double max = 0;
  double squares = 0;
  std::int64_t zeros = 0;
};

// `values` is not empty.
LaneStats StatsInLanes(LaneInput values, std::int64_t count);
LaneStats StatsInLanes(std::span<const float> values);
LaneStats StatsInLanes(std::span<const double> values);

// Whether any field of the bytes has all the bits of `mask` set. `mask` is a run of ones below the
// top bit of a field, repeated in each field of a 64-bit word.
bool AnyFieldSaturated(std::span<const std::byte> bytes, std::uint64_t mask);

// Whether `narrow` is `wide` rounded to nearest even, in a format with that many mantissa bits and
// that smallest normal value. It may say no for NaN and for huge values.
bool RoundsTo(std::span<const float> wide, const float* narrow, int mantissa_bits,
              float min_normal);

}  // namespace ckptest::detail
