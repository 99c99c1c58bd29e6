#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "ckptest/matchers/updates.h"
#include "ckptest/optimizers.h"
#include "measure/spectrum/gram.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using ::testing::DoubleNear;
using ::testing::Gt;
using ::testing::Not;

// U diag(singular) V^T, where U and V are random reflections: dense, with a known spectrum.
Tensor WithSingularValues(std::int64_t rows, const std::vector<double>& singular, int seed) {
  const std::int64_t columns = std::ssize(singular);
  const auto unit = [](std::int64_t size, int unit_seed) {
    std::vector<double> v = Values(Gaussian({size}, unit_seed));
    const double norm = std::sqrt(std::inner_product(v.begin(), v.end(), v.begin(), 0.0));
    for (double& value : v) value /= norm;
    return v;
  };
  const std::vector<double> u = unit(rows, 2 * seed), v = unit(columns, 2 * seed + 1);
  double usv = 0;
  for (std::int64_t j = 0; j < columns; ++j) usv += u[j] * singular[j] * v[j];
  std::vector<double> values(rows * columns);
  for (std::int64_t i = 0; i < rows; ++i) {
    const double own = i < columns ? singular[i] : 0;
    const double along_v = 4 * usv * u[i] - (i < columns ? 2 * own * v[i] : 0);
    for (std::int64_t j = 0; j < columns; ++j) {
      values[i * columns + j] = (i == j ? own : 0) + along_v * v[j] - 2 * u[i] * u[j] * singular[j];
    }
  }
  return {{rows, columns}, std::move(values)};
}

// `spectrum` takes a place from 0 to 1, and is largest at 0.
void ExpectStableRankOf(std::int64_t rows, std::int64_t columns,
                        const std::function<double(double)>& spectrum, int seed = 0) {
  std::vector<double> singular;
  double expected = 0;
  for (std::int64_t i = 0; i < columns; ++i) {
    singular.push_back(spectrum(static_cast<double>(i) / columns));
    expected += std::pow(singular.back() / singular.front(), 2);
  }
  std::shuffle(singular.begin(), singular.end(), std::mt19937(seed));
  EXPECT_NEAR(StableRank(WithSingularValues(rows, singular, seed)), expected, 1e-6 * expected)
      << rows << " x " << columns << ", seed " << seed;
}

// As dense near the top as a Newton-Schulz iteration leaves them: the slowest case for Lanczos.
double CrowdedSpectrum(double place) { return 1 + 0.2 * std::cos(std::numbers::pi * place); }

TEST(StableRank, AgreesWithTheSvdOfTorch) {
  const Checkpoint saved = Checkpoint::Open(DataPath("updates/stable_ranks.safetensors"));
  ForEachSimdTarget([&] {
    for (const std::string& name : saved.Under("rank.").names()) {
      const double expected = saved.at("rank." + name).item();
      EXPECT_NEAR(StableRank(saved.at("matrix." + name)), expected, 1e-10 * expected) << name;
    }
  });
}

TEST(StableRank, IsRightInEachWayOfComputingIt) {
  ForEachSimdTarget([] {
    ExpectStableRankOf(600, 101, CrowdedSpectrum);                          // The Gram matrix.
    ExpectStableRankOf(403, 390, [](double x) { return 1 / (x + 0.01); });  // Held as floats.
    ExpectStableRankOf(403, 390, CrowdedSpectrum);                          // Shifted and inverted.
  });
}

TEST(StableRank, FindsALargestValueThatHardlyStandsOut) {
  for (int seed = 0; seed < 6; ++seed) {
    const double gap = 3e-6 * (1 << seed);
    ExpectStableRankOf(
        390, 390, [&](double x) { return x == 0 ? 1 + gap : 1; }, seed);
    ExpectStableRankOf(
        390, 390, [&](double x) { return x == 0    ? 1 + gap
                                         : x < 0.5 ? 1
                                                   : 1 - x; }, seed);
  }
}

TEST(StableRank, HoldsForAnyShape) {
  std::mt19937 random(5);
  for (int seed = 0; seed < 40; ++seed) {
    const std::int64_t columns = 1 + random() % 60;
    const double decay = random() % 50;
    ExpectStableRankOf(
        columns + random() % 30, columns, [&](double x) { return std::exp(-decay * x); }, seed);
  }
  const Tensor tall = WithSingularValues(40'000, {1, 2, 2}, 1);
  EXPECT_NEAR(StableRank(tall), 2.25, 1e-9);
  EXPECT_NEAR(StableRank(tall.Transposed()), 2.25, 1e-9);
}

TEST(StableRank, DoesNotDependOnTheMagnitude) {
  for (const double scale : {1e-320, 1e-200, 1e-30, 1e30, 4e307}) {
    EXPECT_NEAR(StableRank(scale * Tensor({2, 2}, {0, -4, 2, 0})), 1.25, 1e-12) << scale;
  }
  const Tensor large = Gaussian({390, 390}, 3);
  const double unscaled = StableRank(large);
  for (const double scale : {1e-300, 1e300}) {
    EXPECT_NEAR(StableRank(scale * large), unscaled, 1e-5) << scale;
  }
}

TEST(StableRank, IsTheSameBitsOnAnyNumberOfThreads) {
  // Threads share the bands of the first, whose low rank ends the iteration early, and the strips
  // of the second's Gram matrix, which takes three batches of rows.
  const Tensor held = JoinRows(1, std::vector(672, Gaussian({8, 400}, 1)));
  const Tensor streamed = Gaussian({2300, 100}, 2);
  const auto on = [&](const char* threads) {
    const ScopedEnv env("CKPTEST_THREADS", threads);
    return std::pair(StableRank(held), StableRank(streamed));
  };
  EXPECT_EQ(on("1"), on("3"));
}

TEST(StableRank, RefusesWhatHasNone) {
  EXPECT_THAT([] { StableRank(Tensor({1, 2}, {0, 0})); }, ThrowsWith<UsageError>("all zero"));
  EXPECT_THAT([] { StableRank(Tensor({1, 2}, {1, NAN})); }, ThrowsWith<UsageError>("1 non-finite"));
  EXPECT_THAT([] { StableRank(Tensor({2}, {1, 2})); }, ThrowsWith<UsageError>("F64[2]"));
  EXPECT_THAT([] { StableRank(Tensor({1, 1, 1}, {1})); }, ThrowsWith<UsageError>("Reshaped"));
  EXPECT_THROW(StableRank(Tensor({0, 3}, {})), UsageError);
  const std::byte complex[8] = {std::byte{1}};
  EXPECT_THROW(StableRank(Tensor::FromBytes(DType::kC64, {1, 1}, complex)), UsageError);
}

TEST(FactorShifted, NeedsAShiftAboveEveryEigenvalue) {
  const auto factors = [](double shift) {
    detail::GramMatrix gram(2);
    gram.Absorb(std::vector<double>{1, 1, 2, 2});  // Its eigenvalues are 0 and 10.
    detail::PaddedMatrix<double> matrix = std::move(gram).Finish();
    return detail::FactorShifted(shift, matrix);
  };
  EXPECT_TRUE(factors(10.001));
  EXPECT_FALSE(factors(9.999));
}

TEST(HasStableRank, ExplainsItself) {
  const Tensor matrix({2, 2}, {2, 0, 0, 1});
  EXPECT_THAT(matrix, HasStableRank(DoubleNear(1.25, 1e-12)));
  EXPECT_EQ(Rejection(matrix, HasStableRank(Gt(1.5))), "whose stable rank is 1.25");
  EXPECT_EQ(Rejection(matrix, Not(HasStableRank(Gt(1)))), "whose stable rank is 1.25");
  EXPECT_EQ(Rejection(0 * matrix, HasStableRank(::testing::_)),
            "which is all zero, and so has no stable rank");
  EXPECT_EQ(Rejection(Tensor({1, 2}, {INFINITY, 1}), HasStableRank(::testing::_)),
            "which has 1 non-finite value, and so has no stable rank");
  EXPECT_EQ(::testing::DescribeMatcher<const Tensor&>(HasStableRank(Gt(2))),
            "has a stable rank that is > 2");
  EXPECT_EQ(::testing::DescribeMatcher<const Tensor&>(HasStableRank(Gt(2)), true),
            "does not have a stable rank that is > 2");
}

}  // namespace
}  // namespace ckptest::test
