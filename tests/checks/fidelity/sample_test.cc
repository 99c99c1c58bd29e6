// A check that reads a sample: what it reads, what it finds there, and that it says so.
#include "tensor/sample.h"

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "checks/adapted.h"
#include "checks/health/check.h"
#include "ckptest/matchers/fidelity.h"
#include "ckptest/matchers/together.h"
#include "io/parallel.h"
#include "quantised_files.h"
#include "support/blocks.h"
#include "support/weights.h"
#include "tensor/scan.h"

namespace ckptest::test {
namespace {

using detail::SampleOf;
using detail::ValueRange;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

struct SeenRanges {
  std::vector<ValueRange> chunks;

  void Absorb(const detail::Chunk& chunk) {
    chunks.push_back({chunk.first, chunk.first + chunk.count});
  }
  void Merge(const SeenRanges& later) {
    chunks.insert(chunks.end(), later.chunks.begin(), later.chunks.end());
  }
};

std::vector<ValueRange> WithNeighboursJoined(const std::vector<ValueRange>& ranges) {
  std::vector<ValueRange> joined;
  for (const ValueRange& range : ranges) {
    if (joined.empty() || joined.back().end != range.begin) joined.push_back(range);
    joined.back().end = range.end;
  }
  return joined;
}

Tensor BytesOfShape(const Shape& shape) {
  std::int64_t size = 1;
  for (const std::int64_t length : shape) size *= length;
  return Tensor::FromBytes(DType::kU8, shape, std::vector<std::byte>(size));
}

TEST(Sample, IsSpreadOverEachMatrixAndIsAllThatAJobReads) {
  std::mt19937 random(17);
  for (int round = 0; round < 40; ++round) {
    const auto below = [&](int limit) { return static_cast<std::int64_t>(random() % limit); };
    const Shape shape = {1 + below(3), 400 + below(900), 300 + below(900)};
    const double share = 0.001 + 0.004 * static_cast<double>(below(100));
    const Tensor stack = BytesOfShape(shape);
    const std::vector<ValueRange> runs = SampleOf(stack, share);
    SCOPED_TRACE(::testing::PrintToString(shape) + " " + std::to_string(share));
    ASSERT_THAT(runs, Not(IsEmpty()));
    EXPECT_EQ(runs.front().begin, 0);
    EXPECT_EQ(runs.back().end, stack.size());

    const std::int64_t matrix = shape[1] * shape[2];
    std::int64_t first = 0;
    for (; first < stack.size(); first += matrix) {
      double taken = 0;
      for (const ValueRange& run : runs) {
        taken += static_cast<double>(std::max<std::int64_t>(
            std::min(run.end, first + matrix) - std::max(run.begin, first), 0));
      }
      EXPECT_GE(taken, share * static_cast<double>(matrix));
      EXPECT_LE(taken, 1.3 * share * static_cast<double>(matrix) + 6 * detail::kChunkAlignment);
    }
    const detail::ThreadLimit threads(1 + round % 3);
    EXPECT_EQ(WithNeighboursJoined(detail::ScanOne({stack}, SeenRanges(), share).chunks),
              WithNeighboursJoined(runs));
  }
  EXPECT_THAT(SampleOf(BytesOfShape({1 << 20}), 0.01), IsEmpty());
  EXPECT_THAT(SampleOf(BytesOfShape({100, 100}), 0.01), IsEmpty());
  EXPECT_THAT(SampleOf(BytesOfShape({1000, 1000}), 1), IsEmpty());
}

class Sampled : public ::testing::Test {
 protected:
  static constexpr std::int64_t kRow = 96;

  Checkpoint WithZeroRow(std::int64_t row) const {
    return Weight(AsQ4_0(Spliced(source_, row * kRow, std::vector(kRow, 0.0))));
  }

  const Tensor source_ = Gaussian({1500, kRow}, 1);
  const FidelityOptions some_ = {.sample = 0.05};
};

TEST_F(Sampled, SaysSoAndGivesTruePlaces) {
  const auto faithful = IsFaithfulTo(Weight(source_), some_);
  const auto says_so = HasSubstr("a sample of 5% of each large matrix");
  EXPECT_THAT(::testing::DescribeMatcher<const Checkpoint&>(faithful), says_so);
  EXPECT_THAT(Rejection(WithZeroRow(700), Not(faithful)), says_so);
  EXPECT_THAT(Rejection(WithZeroRow(1499), faithful), AllOf(HasSubstr("row 1499 "), says_so));
  EXPECT_THAT(WithZeroRow(700), Not(InOnePass({faithful, IsFaithfulTo(Weight(source_))})));
  for (const double share : {0.0, -1.0, 1.5, std::nan("")}) {
    EXPECT_THAT([&] { return IsRoundedFrom(Weight(source_), {.sample = share}); },
                ThrowsWith<UsageError>("sample must be above 0"));
  }
}

TEST_F(Sampled, IsHeldToTheSameBounds) {
  const Checkpoint blocks = Weight(AsQ4_0(source_));
  EXPECT_THAT(blocks, IsRoundedFrom(Weight(source_), some_));
  EXPECT_THAT(blocks, Not(IsRoundedFrom(Weight(MovedBy(0.02, source_)), some_)));
  EXPECT_THAT(blocks, Not(IsFaithfulTo(Weight(MovedBy(0.15, source_)), some_)));

  const auto as_rows_of = [](std::int64_t row, const Tensor& tensor) {
    return Weight(tensor.Reshaped({-1, row}));
  };
  EXPECT_THAT(as_rows_of(8, AsQ4_0(source_)), IsFaithfulTo(as_rows_of(8, source_), some_));
  EXPECT_THAT(as_rows_of(8, AsQ4_0(source_)),
              Not(IsFaithfulTo(as_rows_of(8, MovedBy(0.2, source_)), some_)));
}

TEST_F(Sampled, SeesEachExpert) {
  const auto experts = [](const Tensor& tensor) {
    return Checkpoint({{"experts.w", tensor.Reshaped({2, 750, kRow})}});
  };
  const Tensor noisy =
      Spliced(source_, 750 * kRow, Values(MovedBy(0.12, source_.Slice(0, 750, 1500))));
  EXPECT_THAT(Rejection(experts(AsQ4_0(noisy)), IsFaithfulTo(experts(source_), some_)),
              HasSubstr("expert 1 has"));
}

TEST_F(Sampled, HealthFindsDamageInItButTakesNoPaddingForAHole) {
  const auto is_healthy = [](const Tensor& table) {
    return detail::Judge(detail::OnSample(detail::HealthCheck(), 0.05),
                         Checkpoint({{"wte.weight", table}}))
        .holds;
  };
  EXPECT_TRUE(is_healthy(Spliced(source_, 1300 * kRow, std::vector(200 * kRow, 0.0))));
  EXPECT_FALSE(is_healthy(Spliced(source_, 1499 * kRow, {std::nan("")})));
  EXPECT_FALSE(is_healthy((0 * source_).Cast(DType::kF32)));
}

}  // namespace
}  // namespace ckptest::test
