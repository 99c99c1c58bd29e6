// Decoding ggml's blocks, and the statistics of their scales.
#include "support/blocks.h"

#include <rapidcheck.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "ckptest/digest.h"
#include "ckptest/scales.h"
#include "dtypes/blocks/block.h"
#include "dtypes/floats.h"

namespace ckptest::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;

nlohmann::json ExpectedOfBlocks() {
  return nlohmann::json::parse(ReadFile(DataPath("quants/expected.json")));
}

TEST(BlockDecoders, GiveTheBitsOfLibggmlOnEverySimdTarget) {
  const nlohmann::json digests = ExpectedOfBlocks()["sha256_with_nan_as_one"];
  ASSERT_EQ(QuantisedTypes().size(), digests.size());
  for (const DType dtype : QuantisedTypes()) {
    const Tensor values =
        RandomBlocks(dtype).Map([](double x) { return std::isnan(x) ? 1 : x; }).Cast(DType::kF32);
    ForEachSimdTarget(
        [&] { EXPECT_EQ(Sha256(values), digests[Name(dtype)].get<std::string>()) << dtype; });
  }
}

TEST(BlockDecoders, ReadRangesThatCutThroughBlocks) {
  for (const DType dtype : QuantisedTypes()) {
    const Tensor tensor = RandomBlocks(dtype);
    const std::vector<double> all = Values(tensor);
    std::vector<double> some(300);
    tensor.Read(1001, some);
    EXPECT_EQ(std::memcmp(some.data(), &all[1001], sizeof(double) * some.size()), 0) << dtype;
  }
}

TEST(BlockDecoders, WidenEveryHalfExactly) {
  for (std::uint32_t bits = 0; bits < 65536; ++bits) {
    const float fast = detail::FloatOfHalf(static_cast<std::uint16_t>(bits));
    const float slow = detail::FloatOfBits(DType::kF16, bits);
    ASSERT_TRUE(std::isnan(slow) ? std::isnan(fast)
                                 : std::bit_cast<int>(fast) == std::bit_cast<int>(slow))
        << bits;
  }
}

TEST(BlockDecoders, RefuseRowsThatAreNotWholeBlocks) {
  const std::vector<std::byte> one_block(144);
  EXPECT_THROW(Tensor::FromBytes(DType::kQ4_K, {2, 128}, one_block), UsageError);
}

ScaleStats StatsOfOne(const Tensor& tensor, std::string_view field = "d") {
  return ScanScales(Checkpoint(Named{{"w", tensor}}), tensor.dtype(), field);
}

TEST(ScanScales, AgreesWithNumPy) {
  for (const DType dtype : {DType::kQ8_0, DType::kQ8_K}) {
    SCOPED_TRACE(dtype);
    const nlohmann::json want = ExpectedOfBlocks()["scales"][Name(dtype)];
    const ScaleStats stats = StatsOfOne(RandomBlocks(dtype));
    EXPECT_EQ(stats.blocks, dtype == DType::kQ8_0 ? 256 : 32);
    EXPECT_EQ(stats.nonfinite, want["nonfinite"]);
    EXPECT_EQ(stats.zeros, want["zeros"]);
    EXPECT_EQ(stats.negative, want["negative"]);
    EXPECT_EQ(stats.exponent_shares, want["exponent_shares"].get<std::vector<double>>());
    EXPECT_EQ(stats.histogram.low, want["range"][0]);
    EXPECT_EQ(stats.histogram.high, want["range"][1]);
    EXPECT_EQ(stats.histogram.counts, want["histogram"].get<std::vector<std::int64_t>>());
    for (const nlohmann::json& pair : want["quantiles"]) {
      EXPECT_DOUBLE_EQ(stats.Quantile(pair[0]), pair[1]) << pair;
    }
  }
}

TEST(ScanScales, RanksF32ScalesAsSortingDoes) {
  EXPECT_TRUE(rc::check([] {
    // Few top halves, so that ranks fall both within one and across two.
    const auto top = rc::gen::element(0x0000U, 0x8000U, 0x3A00U, 0x3A01U, 0xBA00U, 0x7F7FU);
    std::vector<float> scales(*rc::gen::inRange(2, 10));
    BlockEditor blocks(DType::kQ8_K, {std::ssize(scales), 256});
    for (int i = 0; i < std::ssize(scales); ++i) {
      scales[i] = std::bit_cast<float>(*top << 16 | *rc::gen::arbitrary<std::uint16_t>());
      blocks.Set<float>(i, 0, scales[i]);
    }
    std::ranges::sort(scales);
    const double median = (double{scales[(scales.size() - 1) / 2]} + scales[scales.size() / 2]) / 2;
    RC_ASSERT(std::abs(StatsOfOne(blocks.tensor()).Quantile(0.5) - median) <=
              1e-15 * std::abs(median));
  }));
}

TEST(ScanScales, ReadsTheFieldThatIsAskedFor) {
  const Tensor tensor =
      BlockEditor(DType::kQ2_K, {256}).Set(0, 80, kHalfOne).Set(0, 82, 0xC000).tensor();
  EXPECT_EQ(StatsOfOne(tensor).Quantile(0.5), 1);
  EXPECT_EQ(StatsOfOne(tensor, "dmin").Quantile(0.5), -2);
  EXPECT_EQ(StatsOfOne(tensor).histogram.high, 1);
  EXPECT_THAT(StatsOfOne(tensor, "dmin").histogram.counts, ::testing::Each(0));
}

TEST(ScanScales, KnowsTheByteEncodings) {
  const ScaleStats mx = StatsOfOne(RandomBlocks(DType::kMXFP4));  // Each byte once.
  EXPECT_EQ(mx.nonfinite, 1);
  EXPECT_EQ(mx.Quantile(0), 0x1p-127);
  EXPECT_EQ(mx.Quantile(0.5), 1);
  EXPECT_EQ(mx.exponent_shares, std::vector(256, 1.0 / 256));

  const ScaleStats nv = StatsOfOne(RandomBlocks(DType::kNVFP4));  // Each byte twice.
  EXPECT_EQ(nv.blocks, 128);
  EXPECT_EQ(nv.scales, 512);
  EXPECT_EQ(nv.nonfinite, 4);
  EXPECT_EQ(nv.negative, 0);
  EXPECT_EQ(nv.Quantile(1), 448);
  EXPECT_EQ(nv.exponent_shares, std::vector(16, 1.0 / 16));
}

TEST(ScanScales, CountsAcrossChunksAndThreads) {
  BlockEditor blocks(DType::kQ4_0, {4096, 4096});
  blocks.Set(0, 0, kHalfOne).Set(300'000, 0, 0).Set(524'287, 0, kHalfNaN);
  for (const char* threads : {"1", "5"}) {
    const ScopedEnv env("CKPTEST_THREADS", threads);
    const ScaleStats stats = StatsOfOne(blocks.tensor());
    EXPECT_EQ(stats.blocks, 524'288);
    EXPECT_EQ(stats.zeros, 1);
    EXPECT_EQ(stats.nonfinite, 1);
    EXPECT_EQ(stats.Quantile(1), 1);
    EXPECT_THAT(stats.samples, ElementsAre(Field(&ScaleSample::bits, kHalfOne)));
  }
}

TEST(ScanScales, SamplesTheFirstTensorsOfTheFile) {
  const ScaleStats stats =
      ScanScales(Checkpoint::Open(DataPath("quants/qwen2/Q8_0.gguf")), DType::kQ8_0);
  EXPECT_EQ(stats.tensors, 8);
  std::vector<std::string> names;
  for (const ScaleSample& sample : stats.samples) names.push_back(sample.tensor);
  EXPECT_THAT(names,
              ElementsAre("token_embd.weight", "blk.0.ffn_down.weight", "blk.0.ffn_gate.weight",
                          "blk.0.ffn_up.weight", "blk.0.attn_k.weight"));
}

TEST(ScanScales, RefusesToDescribeNothing) {
  const Tensor nan = BlockEditor(DType::kQ4_K, {256}).Set(0, 0, kHalfNaN).tensor();
  const Checkpoint model(Named{{"w", nan}});
  EXPECT_THAT([&] { ScanScales(model, DType::kQ6_K); }, ThrowsWith<UsageError>("no Q6_K blocks"));
  EXPECT_THAT([&] { ScanScales(model, DType::kF16); }, ThrowsWith<UsageError>("not a block type"));
  EXPECT_THAT([&] { StatsOfOne(nan, "m"); }, ThrowsWith<UsageError>(R"(it has "d" and "dmin")"));
  EXPECT_THAT([&] { StatsOfOne(nan).Quantile(0.5); }, ThrowsWith<UsageError>("no finite scale"));
  EXPECT_THAT([&] { StatsOfOne(nan, "dmin").Quantile(50); }, ThrowsWith<UsageError>("0 to 1"));
}

}  // namespace
}  // namespace ckptest::test
