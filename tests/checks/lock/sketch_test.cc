// The documented error of NearLock's estimates, by simulation.
#include <algorithm>
#include <cmath>
#include <random>

#include "checks/lock/lock_comparison.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

Distance EstimateFromSketches(const Tensor& actual, const Tensor& reference) {
  return detail::EstimatePair(detail::SketchOf(actual), detail::SketchOf(reference)).distance();
}

// A matrix with a random shape, and noise to put into it. Widths that are a multiple of the
// sketch's block are the hardest, since a column then always falls in one place of its block.
struct SketchTrial {
  explicit SketchTrial(std::uint32_t seed) : random(seed) {
    const std::int64_t widths[] = {64, 100, 256, 257, 512};
    columns = widths[Below(5)];
    rows = 40 + Below(40);
    values = Values(Noise().Slice(0, 0, rows * columns));
    noise = Values(Noise().Slice(0, 0, rows * columns));
  }

  std::int64_t Below(std::int64_t limit) { return static_cast<std::int64_t>(random() % limit); }

  Tensor Noise() {
    static const Tensor pool = Gaussian({1 << 20}, 7);
    return pool.Slice(0, Below(1 << 19), 1 << 20);
  }

  // Adds noise, or else the same offset, at `first` and every `step` from there up to `end`.
  Tensor Disturbed(std::int64_t first, std::int64_t step, std::int64_t end, bool offset) const {
    std::vector<double> changed = values;
    for (std::int64_t i = first; i < end; i += step) changed[i] += offset ? 0.01 : noise[i];
    return {{rows, columns}, std::move(changed)};
  }

  Tensor Reference() const { return {{rows, columns}, values}; }
  std::int64_t size() const { return rows * columns; }

  std::mt19937 random;
  std::int64_t rows;
  std::int64_t columns;
  std::vector<double> values;
  std::vector<double> noise;
};

struct ErrorPattern {
  const char* name;
  Tensor (*apply)(SketchTrial&);

  friend void PrintTo(const ErrorPattern& pattern, std::ostream* out) { *out << pattern.name; }
};

const ErrorPattern kErrorPatterns[] = {
    {"Noise", [](SketchTrial& t) { return t.Disturbed(0, 1, t.size(), false); }},
    {"Rounding", [](SketchTrial& t) { return t.Reference().Cast(DType::kBF16); }},
    {"Offset", [](SketchTrial& t) { return t.Disturbed(0, 1, t.size(), true); }},
    {"OneRow",
     [](SketchTrial& t) {
       const std::int64_t first = t.Below(t.rows) * t.columns;
       return t.Disturbed(first, 1, first + t.columns, t.Below(2) == 0);
     }},
    {"OneColumn",
     [](SketchTrial& t) {
       const bool offset = t.Below(2) == 0;
       return t.Disturbed(t.Below(t.columns), t.columns, t.size(), offset);
     }},
    {"Periodic",
     [](SketchTrial& t) {
       const std::int64_t period = 2 << t.Below(7);
       return t.Disturbed(t.Below(period), period, t.size(), true);
     }},
    {"Transposition",
     [](SketchTrial& t) {
       return t.Reference().Transposed().Reshaped({t.rows, t.columns});
     }},
};

using SketchError = ::testing::TestWithParam<ErrorPattern>;
INSTANTIATE_TEST_SUITE_P(Simulated, SketchError, ::testing::ValuesIn(kErrorPatterns),
                         ::testing::PrintToStringParamName());

TEST_P(SketchError, IsWithin12PercentFor98PercentOfTensors) {
  constexpr int kTrials = 400;
  std::vector<double> errors;
  for (int seed = 0; seed < kTrials; ++seed) {
    SketchTrial trial(seed);
    const Tensor actual = GetParam().apply(trial);
    const Distance truth = detail::MeasurePair(actual, trial.Reference()).distance();
    const Distance estimate = EstimateFromSketches(actual, trial.Reference());
    errors.push_back(std::abs(estimate.relerr / truth.relerr - 1));
    EXPECT_NEAR((1 - estimate.cos) / (1 - truth.cos), 1, 0.45);
  }
  std::sort(errors.begin(), errors.end());
  EXPECT_LT(errors[kTrials * 98 / 100], 0.12);
  EXPECT_LT(errors.back(), 0.2);
}

TEST(Sketch, UnchangedValuesGiveExactlyZeroAndOne) {
  for (const Tensor& tensor :
       {Gaussian({700, 300}, 1, DType::kBF16), Gaussian({5}, 2, DType::kF32, 1e30),
        Gaussian({9000}, 3, DType::kF32, 1e-30), Tensor({2}, {0, 0}), Tensor({0}, {})}) {
    const Distance distance = EstimateFromSketches(tensor.Cast(DType::kF64), tensor);
    EXPECT_EQ(distance.relerr, 0);
    EXPECT_EQ(distance.cos, 1);
  }
}

TEST(Sketch, ACommonFactorIsMeasuredExactlyAtAnyMagnitude) {
  for (const double sigma : {1e-310, 1e-30, 1.0, 1e30, 1e307}) {
    const Tensor reference = Gaussian({20000}, 1, DType::kF64, sigma);
    for (const double factor : {1.01, 0.5, -1.0}) {
      const Distance distance = EstimateFromSketches(factor * reference, reference);
      EXPECT_NEAR(distance.relerr, std::abs(factor - 1), 1e-6) << sigma;
      EXPECT_NEAR(distance.cos, factor > 0 ? 1 : -1, 1e-9) << sigma;
    }
  }
}

TEST(Sketch, AZeroSideFollowsTheDefinitions) {
  const Tensor values = Gaussian({1000}, 1);
  EXPECT_EQ(EstimateFromSketches(0 * values, values).relerr, 1);
  EXPECT_EQ(EstimateFromSketches(0 * values, values).cos, 0);
  EXPECT_EQ(EstimateFromSketches(values, 0 * values).relerr, INFINITY);
}

TEST(Sketch, SeesOneChangedValueWhereverItIs) {
  const std::vector<double> values(8192 + 300, 1.0);
  const Tensor reference({std::ssize(values)}, values);
  for (const std::size_t at : {0, 255, 256, 8191, 8192, 8447, 8448, 8491}) {
    std::vector<double> changed = values;
    changed[at] = -1;
    EXPECT_NEAR(EstimateFromSketches(Tensor(reference.shape(), changed), reference).relerr,
                2 / std::sqrt(values.size()), 1e-6);
  }
}

}  // namespace
}  // namespace ckptest::test
