// What the tests of diagnosis share.
#pragma once

#include <cmath>
#include <ostream>

#include "ckptest/diagnosis.h"
#include "support/testing.h"
#include "support/weights.h"

namespace ckptest::test {

inline Diagnosis DiagnosePair(const Tensor& actual, const Tensor& reference) {
  return Diagnose(Checkpoint({{"w", actual}}), Checkpoint({{"w", reference}}), "w");
}

inline ::testing::Matcher<const Diagnosis&> Blames(Cause cause, const std::string& words = "") {
  return ::testing::AllOf(
      ::testing::Field("cause", &Diagnosis::cause, cause),
      ::testing::Field("detail", &Diagnosis::detail, ::testing::HasSubstr(words)));
}

// Both as it is and under 4-bit noise.
inline void ExpectCause(const Tensor& actual, const Tensor& reference, Cause cause,
                        const std::string& words) {
  SCOPED_TRACE(::testing::PrintToString(reference));
  EXPECT_THAT(DiagnosePair(actual, reference), Blames(cause, words));
  EXPECT_THAT(DiagnosePair(AsQ4_0(actual), reference), Blames(cause, words)) << "under noise";
}

inline Tensor Plus(double offset, const Tensor& tensor) {
  return tensor.Map([offset](double value) { return value + offset; });
}

// Values of which a few are hundreds of times the rest, as in trained models.
inline Tensor HeavyTailed(const Shape& shape, std::uint64_t seed) {
  return Gaussian(shape, seed, DType::kF32, 1)
      .Map([](double value) { return 0.02 * std::sinh(1.5 * value); })
      .Cast(DType::kF32);
}

}  // namespace ckptest::test

namespace ckptest {

inline void PrintTo(const Diagnosis& diagnosis, std::ostream* out) {
  *out << diagnosis.cause << ": " << diagnosis.detail;
}

}  // namespace ckptest
