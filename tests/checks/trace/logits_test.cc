// Logits as distributions, against PyTorch's figures and a plain sum in double.
#include <cmath>
#include <limits>
#include <random>

#include "ckptest/json.h"
#include "ckptest/trace.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using namespace ::testing;

Tensor Logits(const std::string& name) {
  return Checkpoint::Open(DataPath("traces/logits.safetensors")).at(name);
}

Tensor Rows(std::int64_t width, const std::vector<float>& values) {
  return Tensor::From({std::ssize(values) / width, width}, values);
}

LogitsDistance RowByRow(const Tensor& actual, const Tensor& reference) {
  const auto log_softmax = [](std::span<double> row) {
    const double peak = *std::ranges::max_element(row);
    double mass = 0;
    for (const double logit : row) mass += std::exp(logit - peak);
    for (double& logit : row) logit = logit - peak - std::log(mass);
    return std::ranges::max_element(row) - row.begin();
  };
  std::vector<double> q = Values(actual);
  std::vector<double> p = Values(reference);
  const std::int64_t width = actual.shape().back();
  const double share = static_cast<double>(width) / static_cast<double>(p.size());
  LogitsDistance distance = {0, 0, 0};
  for (std::int64_t at = 0; at < std::ssize(p); at += width) {
    const bool agrees = log_softmax(std::span(q).subspan(at, width)) ==
                        log_softmax(std::span(p).subspan(at, width));
    double kl = 0;
    for (std::int64_t i = at; i < at + width; ++i)
      kl += std::exp(p[i]) > 0 ? std::exp(p[i]) * (p[i] - q[i]) : 0;
    distance = {distance.kl + share * kl, std::max(distance.max_kl, kl),
                distance.top1 + (agrees ? share : 0)};
  }
  return distance;
}

void ExpectFigures(const LogitsDistance& got, const LogitsDistance& wanted) {
  EXPECT_NEAR(got.kl, wanted.kl, 1e-12 + 1e-4 * wanted.kl);
  EXPECT_NEAR(got.max_kl, wanted.max_kl, 1e-12 + 1e-4 * wanted.max_kl);
  EXPECT_NEAR(got.top1, wanted.top1, 1e-9);
}

TEST(CompareLogits, AgreesWithPyTorchOnEveryTarget) {
  const nlohmann::json figures = ReadJson(DataPath("traces/logits.json"));
  ForEachSimdTarget([&] {
    for (const auto& item : figures.items()) {
      const LogitsDistance wanted = {item.value()["kl"], item.value()["max_kl"],
                                     item.value()["top1"]};
      ExpectFigures(CompareLogits(Logits(item.key()), Logits("reference")), wanted);
      ExpectFigures(CompareLogits(1.0 * Logits(item.key()), Logits("reference")), wanted);
    }
    EXPECT_EQ(CompareLogits(Logits("noisy"), Logits("noisy")).max_kl, 0);
  });
}

TEST(CompareLogits, AgreesWithAPlainSumForAnyWidthOffsetAndMask) {
  std::mt19937_64 random(5);
  std::normal_distribution<float> normal;
  for (const auto& [rows, width] :
       {std::pair(900, 2), {70, 37}, {5, 2048}, {3, 9001}, {2, 600'001}}) {
    const float noise = std::pow(10.0F, -static_cast<float>(random() % 4));
    const float offset = std::array{0.0F, -100.0F, 3e4F}[random() % 3];
    std::vector<float> reference(static_cast<std::size_t>(rows) * width);
    std::vector<float> actual(reference.size());
    for (std::size_t i = 0; i < reference.size(); ++i) {
      reference[i] = 4 * normal(random);
      actual[i] = reference[i] + offset + noise * normal(random);
      // Whole pieces are masked too, and some tokens only in the reference.
      if (i % width > 0 && (i / 5000 % 3 == 1 || random() % 50 == 0))
        reference[i] = actual[i] = -HUGE_VALF;
      if (i % width > 0 && random() % 5000 == 0) reference[i] = -HUGE_VALF;
    }
    const Tensor ours = Rows(width, actual);
    const Tensor theirs = Rows(width, reference);
    const LogitsDistance got = CompareLogits(ours, theirs);
    ExpectFigures(got, RowByRow(ours, theirs));
    const ScopedEnv threads("CKPTEST_THREADS", "1");
    EXPECT_EQ(CompareLogits(ours, theirs).kl, got.kl);
  }
}

TEST(LogitsNear, HoldsEachBound) {
  const Tensor reference = Logits("reference");
  EXPECT_THAT(Logits("noisy"), LogitsNear(reference, {.kl = 0.016, .max_kl = 0.019, .top1 = 1}));
  EXPECT_THAT(Logits("noisy"), Not(LogitsNear(reference, {.kl = 0.015, .max_kl = 0.019})));
  EXPECT_THAT(Logits("noisy"), Not(LogitsNear(reference, {.kl = 0.016, .max_kl = 0.018})));
  EXPECT_THAT(Logits("far"), Not(LogitsNear(reference, {.top1 = 0.1})));
  EXPECT_EQ(DescribeMatcher<const Tensor&>(LogitsNear(reference, {.kl = 0.1}), true),
            "does not give the distributions of the F32[2,2,2100] reference (kl <= 0.1)");
}

TEST(LogitsNear, NamesTheWorstRowsAndTheirTokens) {
  EXPECT_EQ(
      Rejection(Rows(3, {0, 1, 2, 5, 0, -HUGE_VALF}),
                LogitsNear(Rows(3, {0, 1, 2, 0, 1, -HUGE_VALF}), {.kl = 0.1, .top1 = 1})),
      R"(whose 2 rows have kl 1.54 > 0.1, max_kl 3.08 and top1 0.5 < 1; the top token differs in 1 row
    row 1 has kl 3.08; its top tokens, with their probabilities, are
      actual:    0 (0.993), 1 (0.00669)
      reference: 1 (0.731), 0 (0.269))");
}

TEST(LogitsNear, NamesATemperatureAndAShiftedPosition) {
  const Tensor logits = Gaussian({9, 50}, 1, DType::kF32, 3);
  EXPECT_THAT(Rejection(0.5 * logits, LogitsNear(logits, {.kl = 1e-3})),
              HasSubstr("scaled by 0.5"));
  EXPECT_THAT(Rejection(logits.Slice(0, 0, 8), LogitsNear(logits.Slice(0, 1, 9), {.kl = 1e-3})),
              HasSubstr("the position before it"));
  EXPECT_THAT(Rejection(logits.Slice(0, 1, 9), LogitsNear(logits.Slice(0, 0, 8), {.kl = 1e-3})),
              HasSubstr("the position after it"));
  EXPECT_THAT(Rejection(Logits("noisy"), LogitsNear(Logits("reference"), {.kl = 1e-3})),
              Not(HasSubstr("likely cause")));
}

TEST(LogitsNear, NeverPassesWhatIsNoDistribution) {
  ForEachSimdTarget([] {
    for (const float stray : {NAN, HUGE_VALF}) {
      for (const std::size_t place : {0, 17, 39}) {
        std::vector<float> values(40, 1);
        values[place] = stray;
        const Tensor sound = Rows(20, std::vector<float>(40, 1));
        const Tensor broken = Rows(20, values);
        EXPECT_THAT(Rejection(broken, LogitsNear(sound, {.top1 = 0.1})),
                    HasSubstr("the subject has"));
        EXPECT_THAT(Rejection(sound, LogitsNear(broken, {.kl = 1e9})),
                    HasSubstr("the reference has"));
        EXPECT_THAT(broken, Not(LogitsNear(broken, {.top1 = 0.1})));
        EXPECT_TRUE(std::isinf(CompareLogits(broken, sound).kl));
      }
    }
  });
  const Tensor masked = Rows(2, {-HUGE_VALF, -HUGE_VALF});
  EXPECT_THAT(Rejection(masked, LogitsNear(masked, {.top1 = 1})), HasSubstr("every token masked"));
}

TEST(LogitsNear, TakesAnyMaskForAnyOtherButNotForALogit) {
  const Tensor with_lowest = Rows(3, {1, 2, std::numeric_limits<float>::lowest()});
  const Tensor with_infinity = Rows(3, {1, 2, -HUGE_VALF});
  EXPECT_THAT(with_lowest, LogitsNear(with_infinity, {.kl = 1e-12}));
  EXPECT_THAT(with_infinity, LogitsNear(with_lowest, {.kl = 1e-12}));
  EXPECT_THAT(Rejection(with_infinity, LogitsNear(Rows(3, {1, 2, -200}), {.kl = 1e9})),
              HasSubstr("masked with -inf that the reference allows"));
}

TEST(LogitsNear, RefusesWhatCannotFail) {
  const Tensor logits = Rows(2, {1, 2});
  for (const LogitsTolerance& bad : {LogitsTolerance{},
                                     {.top1 = 0},
                                     {.top1 = 95},
                                     {.kl = -1},
                                     {.max_kl = NAN},
                                     {.kl = HUGE_VAL}}) {
    EXPECT_THROW((void)LogitsNear(logits, bad), UsageError);
  }
  for (const Tensor& bad : {logits.Transposed(), Tensor({}, {1}), Tensor({0, 4}, {})}) {
    EXPECT_THAT([&] { Value(bad, LogitsNear(bad, {.kl = 1})); },
                ThrowsWith<UsageError>("cannot be logits"));
  }
  EXPECT_THAT(Rejection(logits.Reshaped({2}), LogitsNear(logits, {.kl = 1})),
              HasSubstr("the shape is [2], not [1,2]"));
  EXPECT_THROW(CompareLogits(logits.Reshaped({2}), logits), UsageError);
}

}  // namespace
}  // namespace ckptest::test
