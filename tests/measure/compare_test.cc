#include "ckptest/compare.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <limits>

#include "checks/values/stray_values.h"
#include "ckptest/digest.h"
#include "ckptest/json.h"
#include "ckptest/summary.h"
#include "measure/comparison.h"
#include "measure/pair_sums.h"
#include "support/testing.h"
#include "tensor/storage_order.h"

namespace ckptest::test {
namespace {

TensorDiff DiffOf(const Tensor& actual, const Tensor& reference) {
  return Compare(Checkpoint({{"t", actual}}), Checkpoint({{"t", reference}})).at("t");
}

void ExpectAccurate(const Distance& got, double relerr, double cos, double max_abs) {
  EXPECT_NEAR(got.relerr, relerr, relerr * 1e-5);
  EXPECT_NEAR(got.cos, cos, relerr < 0.05 ? 1e-7 : 2e-5);
  EXPECT_NEAR(got.max_abs, max_abs, max_abs * 1e-7);
}

// Holds the kernels against the definitions, taken slowly, in a unit that keeps squares in range.
void ExpectMatchesDefinitions(const Tensor& actual, const Tensor& reference) {
  const std::vector<double> a = Values(actual);
  const std::vector<double> r = Values(reference);
  const auto [least, most] = std::minmax_element(r.begin(), r.end());
  const double largest = std::max(-*least, *most);
  const double unit = largest > 0 ? std::ldexp(1.0, std::ilogb(largest)) : 1;
  double dd = 0, aa = 0, rr = 0, ar = 0, max_abs = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double x = a[i] / unit, y = r[i] / unit;
    dd += (x - y) * (x - y);
    aa += x * x;
    rr += y * y;
    ar += x * y;
    max_abs = std::max(max_abs, std::abs(a[i] - r[i]));
  }
  if (dd == 0 || aa == 0 || rr == 0) return;
  ForEachSimdTarget([&] {
    const detail::PairSums sums = detail::MeasurePair(actual, reference);
    ExpectAccurate(sums.distance(), std::sqrt(dd / rr), ar / std::sqrt(aa * rr), max_abs);
    EXPECT_NEAR(std::abs(a.at(sums.worst.position) - r.at(sums.worst.position)) / max_abs, 1, 1e-7);
    EXPECT_EQ(sums.reference_max_abs, largest);
    const Summary summary = Summarize(actual);
    EXPECT_NEAR(summary.l2_norm / unit / std::sqrt(aa), 1, 1e-6);
    EXPECT_EQ(summary.min, *std::min_element(a.begin(), a.end()));
    EXPECT_EQ(summary.max, *std::max_element(a.begin(), a.end()));
    EXPECT_EQ(summary.zeros, std::count(a.begin(), a.end(), 0.0));
  });
}

TEST(Compare, AgreesWithNumPy) {
  const nlohmann::json expected = ReadJson(DataPath("core/expected.json"));
  const Checkpoint base = Checkpoint::Open(DataPath("core/base.safetensors"));
  const Comparison all = Compare(Checkpoint::Open(DataPath("core/tuned.safetensors")), base);
  const auto expect = [](const Distance& got, const nlohmann::json& want) {
    ExpectAccurate(got, want["relerr"], want["cos"], want["max_abs"]);
  };
  for (const TensorDiff& diff : all.tensors) expect(*diff.distance, expected["tensors"][diff.name]);
  expect(*all.pooled, expected["pooled"]);
  EXPECT_EQ(all.tensors.front().name, "layers.3.weight");
  EXPECT_EQ(all.Count(Relation::kChanged), 4);
  EXPECT_NEAR(Summarize(base).l2_norm, expected["pooled"]["reference_norm"], 1e-6);
  EXPECT_EQ(Sha256(base), expected["base_sha256"].get<std::string>());
  EXPECT_EQ(FileSha256(DataPath("core/base.safetensors")),
            expected["file_sha256"].get<std::string>());
}

RC_GTEST_PROP(Compare, IsAccurateForAnyDTypeSizeAndMagnitude, ()) {
  const auto pick = [](auto... choices) {
    return *rc::gen::resize(100, rc::gen::element(choices...));
  };
  const DType left = pick(DType::kF16, DType::kBF16, DType::kF32, DType::kF64);
  const DType right = pick(left, left, DType::kF32, DType::kBF16);
  const bool is_half = left == DType::kF16;
  const double scale = is_half                ? pick(1e-6, 1.0)
                       : right == DType::kF64 ? pick(1e-200, 1.0, 1e200)
                                              : pick(1e-30, 1e-18, 1.0, 1e18, 1e30);
  const Shape shape = {pick(1, 7, 33, 2049, 20011)};
  const Tensor reference = Gaussian(shape, 1, right, scale);
  const Tensor noise = Gaussian(shape, 2, DType::kF64, scale * pick(1e-6, 0.01, 0.045, 0.6));
  ExpectMatchesDefinitions((pick(1.0, 1.0, -1.0, 1e-3, 448.0) * reference + noise).Cast(left),
                           reference);
}

TEST(Compare, PairsEachValueWithItsOwnAcrossFloatWidths) {
  const Tensor reference = Gaussian({333}, 1, DType::kF64, 1);
  const Tensor actual = reference + Gaussian({333}, 2, DType::kF64, 0.02);
  for (const DType left : {DType::kF16, DType::kBF16, DType::kF32}) {
    for (const DType right : {DType::kF16, DType::kBF16, DType::kF32}) {
      SCOPED_TRACE(::testing::Message() << left << " against " << right);
      ExpectMatchesDefinitions(actual.Cast(left), reference.Cast(right));
    }
  }
}

TEST(Compare, IsAccurateWhenRoundingErrorsAllPointOneWay) {
  for (const float value : {0.1F, 1.7F, 0.333F}) {
    ExpectMatchesDefinitions(Tensor::From({70000}, std::vector(70000, value * 1.049F)),
                             Tensor::From({70000}, std::vector(70000, value)));
  }
}

TEST(Compare, TellsHugeIntegersApart) {
  constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();
  const TensorDiff diff =
      DiffOf(Tensor::From({1}, std::array{kHuge}), Tensor::From({1}, std::array{kHuge - 1}));
  EXPECT_EQ(diff.distance->max_abs, 1);
  EXPECT_EQ(DiffOf(Tensor::From({1}, std::array{kHuge}),
                   Tensor::From({1}, std::array{std::uint64_t{kHuge} - 1}))
                .relation,
            Relation::kChanged);
  EXPECT_EQ(DiffOf(Tensor::From({1}, std::array{std::int64_t{5}}), Tensor::From({1}, std::array{5}))
                .relation,
            Relation::kCastEqual);
}

TEST(Compare, IsExactOverTheWholeRangeOfDoubles) {
  for (const double unit : {0x1p-1074, 0x1p-600, 1.0, 0x1p600, 0x1p1019}) {
    const Tensor reference({2}, {20 * unit, 10 * unit});
    const Distance longer = *DiffOf(Tensor({2}, {22 * unit, 11 * unit}), reference).distance;
    EXPECT_EQ(longer.relerr, 0.1) << unit;
    EXPECT_EQ(longer.cos, 1) << unit;
    EXPECT_EQ(longer.max_abs, 2 * unit);
    const Distance opposed = *DiffOf(-reference, reference).distance;
    EXPECT_EQ(opposed.relerr, 2) << unit;
    EXPECT_EQ(opposed.cos, -1) << unit;
  }
  EXPECT_GT(DiffOf(Tensor({2}, {1e300, 1e-300}), Tensor({2}, {1e300, 0})).distance->relerr, 0);
}

TEST(Compare, FollowsTheDefinitionsAtZeroAndNaN) {
  const Tensor zero({2}, {0, 0});
  const Tensor one({2}, {1, 0});
  const Tensor nan({2}, {1, NAN});
  ExpectAccurate(*DiffOf(zero, zero).distance, 0, 1, 0);
  ExpectAccurate(*DiffOf(zero, one).distance, 1, 0, 1);
  EXPECT_EQ(DiffOf(one, zero).distance->relerr, INFINITY);
  EXPECT_EQ(DiffOf(one, zero).distance->cos, 0);
  EXPECT_EQ(DiffOf(nan, nan).relation, Relation::kIdentical);
  EXPECT_EQ(DiffOf(nan, nan).distance->relerr, INFINITY);
  EXPECT_EQ(DiffOf(Tensor({2}, {-0.0, 0}), zero).relation, Relation::kChanged);
}

TEST(Compare, CallsOnlyRoundingACast) {
  const Tensor wide = Gaussian({5000}, 1);
  const Tensor doubles({2}, {NAN, 1 + 0x1p-8 + 0x1p-40});
  EXPECT_EQ(DiffOf(wide.Cast(DType::kBF16), wide).relation, Relation::kCastEqual);
  EXPECT_EQ(DiffOf(doubles.Cast(DType::kBF16), doubles).relation, Relation::kCastEqual);
  EXPECT_EQ(DiffOf(doubles.Cast(DType::kF32).Cast(DType::kBF16), doubles).relation,
            Relation::kCastEqual);
  EXPECT_EQ(DiffOf(wide.Cast(DType::kBF16), wide.Cast(DType::kF16)).relation, Relation::kChanged);
  EXPECT_EQ(DiffOf(wide.Cast(DType::kBF16).Cast(DType::kF32), wide).relation, Relation::kChanged);
  EXPECT_EQ(DiffOf(Tensor({1}, {1e6}).Cast(DType::kF16), Tensor({1}, {1e6})).relation,
            Relation::kChanged);
  EXPECT_EQ(DiffOf(Tensor::From({1}, std::array{2}), Tensor({1}, {2})).relation,
            Relation::kChanged);
}

class StoredChannelsLast : public ::testing::Test {
 protected:
  static constexpr std::int64_t kRows = 1031, kChannels = 3, kColumns = 1361;
  static constexpr std::int64_t kSize = kRows * kChannels * kColumns;

  static Tensor Viewed(const std::vector<float>& stored) {
    return Tensor::From({kRows, kColumns, kChannels}, stored).Permuted({2, 0, 1});
  }
  static std::int64_t Stored(std::int64_t channel, std::int64_t row, std::int64_t column) {
    return (row * kColumns + column) * kChannels + channel;
  }
  detail::ComparedTensor Compared(const detail::CompareOptions& options = {}) const {
    return detail::CompareTensors(Checkpoint({{"t", Viewed(values)}}),
                                  Checkpoint({{"t", reference}}), options)
        .at(0);
  }

  std::vector<float> values = std::vector<float>(kSize, 1);
  const Tensor reference = Viewed(values);
};

TEST_F(StoredChannelsLast, IsComparedAsStoredAndReportedAsViewed) {
  ASSERT_TRUE(detail::StorageOrder::SharedBy(reference, reference));
  values[Stored(2, 17, 1000)] = 4;
  values[Stored(1, 900, 5)] = NAN;
  const detail::PairSums sums = Compared().sums;
  EXPECT_EQ(sums.diff_squares, 9);
  EXPECT_EQ(sums.worst.position, (2 * kRows + 17) * kColumns + 1000);
  EXPECT_EQ(sums.first_nonfinite.position, (1 * kRows + 900) * kColumns + 5);
}

TEST_F(StoredChannelsLast, IsJudgedByItsOwnRows) {
  values[Stored(2, 17, 1000)] = 4;
  const auto by_row = [](const std::string&, const Tensor&) {
    return Tolerance{.relerr = 0.01, .over = Over::kRow};
  };
  const detail::ComparedTensor compared = Compared({.tolerance_for = by_row});
  ASSERT_NE(compared.failed_spans, nullptr);
  EXPECT_EQ(compared.failed_spans->count, 1);
  EXPECT_EQ(compared.failed_spans->worst, 2 * kRows + 17);
}

TEST_F(StoredChannelsLast, DiffersFromTheSameBytesInAnotherOrder) {
  values[1] = 4;
  const Tensor other = Tensor::From({kColumns, kChannels, kRows}, values).Permuted({1, 2, 0});
  EXPECT_EQ(DiffOf(Viewed(values), other).relation, Relation::kChanged);
}

TEST(Kernels, SeeOneNonFiniteValueAnywhere) {
  using Strays = detail::StrayValues;
  for (const DType dtype : {DType::kF64, DType::kF32, DType::kF16, DType::kBF16, DType::kF8_E5M2,
                            DType::kF8_E4M3, DType::kF8_E4M3FNUZ, DType::kF8_E8M0}) {
    for (const int position : {0, 1, 15, 2047, 2048, 2098}) {
      for (const double bad : {-HUGE_VAL, std::nan("")}) {
        std::vector<double> values(2099, 1);
        const Tensor sound = Tensor({2099}, values).Cast(dtype);
        values[position] = bad;
        const Tensor spoilt = Tensor({2099}, values).Cast(dtype);
        ForEachSimdTarget([&] {
          const Strays start = {Strays::Kind::kNonFinite, dtype, {}};
          EXPECT_EQ(detail::ScanOne({sound}, start).count, 0);
          EXPECT_EQ(detail::ScanOne({spoilt}, start).first, position) << dtype;
          EXPECT_EQ(Summarize(spoilt).nonfinite, 1) << dtype;
          EXPECT_EQ(detail::MeasurePair(sound, spoilt).first_nonfinite.position, position) << dtype;
        });
      }
    }
  }
}

}  // namespace
}  // namespace ckptest::test
