#include <algorithm>
#include <cmath>
#include <limits>

#include "ckptest/matchers/scales.h"
#include "dtypes/strided_bytes.h"
#include "models/schemes/scale_conventions.h"
#include "support/blocks.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Value;

constexpr double kBadScale = std::numeric_limits<double>::quiet_NaN();

// The decoders are held against libggml, so they can vouch for the table of scale fields.
TEST(ScalesFinite, FailsForExactlyTheBytesThatMakeValuesNonFinite) {
  for (const DType dtype : QuantisedTypes()) {
    // These have scales that decoding ignores, or takes for numbers.
    if (dtype == DType::kQ8_1 || dtype == DType::kMXFP4 || dtype == DType::kNVFP4) continue;
    const detail::DTypeInfo& info = detail::Info(dtype);
    int rejected = 0;
    for (int offset = 0; offset + 4 <= info.block_bytes; offset += 2) {
      const Tensor tensor =
          BlockEditor(dtype, {info.block_values}).Set<std::uint32_t>(0, offset, ~0U).tensor();
      const bool finite =
          std::ranges::all_of(Values(tensor), [](double x) { return std::isfinite(x); });
      EXPECT_EQ(Value(tensor, ScalesFinite()), finite) << dtype << " at byte " << offset;
      rejected += finite ? 0 : 1;
    }
    EXPECT_GT(rejected, 0) << dtype;
  }
}

TEST(ScalesFinite, ScreensJustTheBytesAtTheStrideOnEverySimdTarget) {
  ForEachSimdTarget([] {
    for (const std::size_t stride : {17, 18, 24, 34, 144}) {
      std::vector<std::byte> bytes(11 * stride - 1, std::byte{0xFB});
      for (std::size_t at = 0; at < bytes.size(); ++at) {
        bytes[at] = std::byte{0x7D};
        ASSERT_EQ(detail::AnyByteHasAll(0x7C, bytes, stride), at % stride == 0) << at;
        bytes[at] = std::byte{0xFB};
      }
    }
  });
}

TEST(ScalesFinite, SeesWhatDecodingHides) {
  EXPECT_THAT(
      Rejection(BlockEditor(DType::kQ8_1, {32}).Set(0, 2, kHalfNaN).tensor(), ScalesFinite()),
      HasSubstr("field s"));
  for (int byte = 0; byte < 256; ++byte) {
    const Tensor mx = BlockEditor(DType::kMXFP4, {32}).Set<std::uint8_t>(0, 0, byte).tensor();
    EXPECT_EQ(Value(mx, ScalesFinite()), byte != 0xFF) << byte;
  }
  for (const int byte : {0x00, 0x7E, 0x7F, 0xFE, 0xFF}) {
    for (int group = 0; group < 4; ++group) {
      const Tensor nv = BlockEditor(DType::kNVFP4, {64}).Set<std::uint8_t>(0, group, byte).tensor();
      EXPECT_EQ(Value(nv, ScalesFinite()), byte % 128 != 0x7F) << byte;
    }
  }
}

TEST(ScalesFinite, AcceptsNegativeZeroSubnormalAndHugeScales) {
  BlockEditor blocks(DType::kQ4_0, {4, 32});
  blocks.Set(0, 0, 0xBC00).Set(1, 0, 0).Set(2, 0, 1).Set(3, 0, 0x7BFF);
  EXPECT_THAT(blocks.tensor(), ScalesFinite());
  EXPECT_THAT(BlockEditor(DType::kQ8_K, {256}).Set<float>(0, 0, 3e38F).tensor(), ScalesFinite());
  EXPECT_EQ(Rejection(blocks.tensor(), Not(ScalesFinite())), "which has 4 sound scales");
}

TEST(ScalesFinite, NamesTheTensorFieldCountExpertsAndRow) {
  BlockEditor experts(DType::kQ4_K, {8, 64, 512});
  experts.Set(2 * 128 + 35, 2, kHalfNaN)
      .Set(2 * 128 + 90, 2, kHalfNaN)
      .Set(5 * 128, 2, kHalfInfinity);
  const Checkpoint model(Named{{"ffn_up_exps", experts.tensor()},
                               {"attn_q", BlockEditor(DType::kQ8_0, {2, 32}).tensor()},
                               {"norm", Tensor({1}, {kBadScale})}});
  EXPECT_EQ(Rejection(model, ScalesFinite()),
            "where 1 of 2 tensors with scales fails\n"
            "    ffn_up_exps  Q4_K[8,64,512] field dmin: 3 of 1,024 non-finite, in experts 2, 5; "
            "first NaN at row 17 [2,17,256]");
}

TEST(ScalesFinite, CountsAlikeOnAnyNumberOfThreads) {
  BlockEditor blocks(DType::kQ4_0, {40, 128, 4096});
  for (int block = 16384 * 3 + 130; block < 16384 * 40; block += 1000) {
    blocks.Set(block, 0, kHalfInfinity);
  }
  for (const char* threads : {"1", "5"}) {
    const ScopedEnv env("CKPTEST_THREADS", threads);
    EXPECT_EQ(Rejection(blocks.tensor(), ScalesFinite()),
              "with field d: 607 of 655,360 non-finite, in experts 3, 4, 5, 6, 7, 8, 9, 10, 11, "
              "12, 13, 14 and 25 more; first inf at row 1 [3,1,64]");
  }
}

TEST(ScalesFinite, FoldsLayers) {
  Named layers;
  for (int i = 0; i < 1000; ++i) {
    layers["blk." + std::to_string(i) + ".w"] =
        BlockEditor(DType::kQ8_0, {1, 32}).Set(0, 0, kHalfNaN).tensor();
  }
  const std::string why = Rejection(Checkpoint(layers), ScalesFinite());
  EXPECT_THAT(why, AllOf(HasSubstr("blk.{0..999}.w"), HasSubstr("1,000 bad scales")));
  EXPECT_LT(std::ranges::count(why, '\n'), 5);
}

TEST(ScalesFinite, LooksBehindViewsThatDecode) {
  BlockEditor blocks(DType::kNVFP4, {2, 64});
  EXPECT_THAT(blocks.tensor().Transposed(), ScalesFinite());
  EXPECT_THAT(
      Rejection(blocks.Set<std::uint8_t>(1, 2, 0x7F).tensor().Transposed(), ScalesFinite()),
      HasSubstr("a view of NVFP4[2,64] field d: 1 of 8 non-finite; first NaN at row 1 [1,32]"));
}

TEST(ScalesFinite, CannotJudgeWithoutScalesOrWithAnUnknownType) {
  const auto judging = [](const auto& subject) {
    return [subject] { (void)Value(subject, Not(ScalesFinite())); };
  };
  EXPECT_THAT(judging(Gaussian({4}, 1)), ThrowsWith<UsageError>("F32[4] has no scales"));
  EXPECT_THAT(judging(Checkpoint(Named{})), ThrowsWith<UsageError>("no scales"));
  EXPECT_THAT(judging(BlockEditor(DType::kQ8_0, {0, 32}).tensor()),
              ThrowsWith<UsageError>("no scales"));

  const Tensor unknown = detail::MakeTensor({.shape = {32}, .unsupported = "unsupported type 99"});
  const Checkpoint mixed(Named{{"a", BlockEditor(DType::kQ8_0, {32}).tensor()}, {"b", unknown}});
  EXPECT_THAT(judging(mixed), ThrowsWith<ArtifactError>("unsupported type 99"));
}

TEST(ScalesWithin, BoundsMagnitudesAndExemptsZero) {
  BlockEditor blocks(DType::kQ4_0, {3, 32});
  const Tensor tensor = blocks.Set(0, 0, 0x3800).Set(1, 0, 0).Set(2, 0, 0xC000).tensor();
  EXPECT_THAT(tensor, ScalesWithin(0.5, 2));
  EXPECT_EQ(Rejection(tensor, ScalesWithin(0.5, 1.999)),
            "with field d: 1 of 3 above 1.999; first -2 at row 2 [2,0]");
  EXPECT_EQ(Rejection(tensor, ScalesWithin(0.75, 1)),
            "with field d: 1 of 3 above 1, 1 below 0.75; first 0.5 at row 0 [0,0]");
  EXPECT_THAT(blocks.Set(1, 0, kHalfInfinity).tensor(), Not(ScalesWithin(0, HUGE_VAL)));
  EXPECT_THAT(BlockEditor(DType::kQ4_K, {256}).Set(0, 2, 0x7000).tensor(), Not(ScalesWithin(0, 1)));
}

TEST(ScalesWithin, RefusesMeaninglessBounds) {
  EXPECT_THROW((void)ScalesWithin(1, 1e-8), UsageError);
  EXPECT_THROW((void)ScalesWithin(-1, 1), UsageError);
  EXPECT_THROW((void)ScalesWithin(0, kBadScale), UsageError);
}

TEST(ScalesWithin, DescribesItself) {
  EXPECT_EQ(::testing::DescribeMatcher<const Tensor&>(ScalesWithin(1e-8, 1)),
            "has only scales that are zero or of magnitude 1e-08 to 1");
  EXPECT_EQ(::testing::DescribeMatcher<const Checkpoint&>(ScalesFinite(), true),
            "has a non-finite scale");
}

Tensor Payload(DType dtype, std::int64_t columns = 16) {
  return BlockEditor(dtype, {2, columns}).tensor();
}
Tensor ScalePair(double last, DType dtype = DType::kF32) {
  return Tensor({2, 1}, {0.25, last}).Cast(dtype);
}
Tensor ScaleBytes(std::uint8_t last) {
  return Tensor::From({2, 1}, std::vector<std::uint8_t>{120, last});
}

struct Scheme {
  std::string payload;
  DType payload_type;
  std::string scale;
  DType scale_type = DType::kF32;
};

TEST(CompanionScales, AreCheckedInEveryConvention) {
  const Scheme schemes[] = {
      {"weight", DType::kF8_E4M3, "weight_scale", DType::kBF16},
      {"weight", DType::kF8_E4M3, "weight_scale_inv"},
      {"weight", DType::kF8_E4M3, "weight_scale_inv", DType::kF8_E8M0},
      {"weight", DType::kF8_E5M2, "input_scale", DType::kF64},
      {"weight", DType::kF8_E4M3, "scale_weight"},
      {"weight", DType::kF8_E4M3, "scale"},
      {"weight", DType::kF8_E4M3, "qscale_weight"},
      {"weight", DType::kF8_E4M3, "activation_scale"},
      {"k_proj.weight", DType::kF8_E4M3, "k_scale"},
      {"v_proj.weight_packed", DType::kI32, "v_scale"},
      {"gate_up_proj", DType::kF8_E4M3, "gate_up_proj_scale_inv"},
      {"gate_up_proj", DType::kU8, "gate_up_proj_weight_scale"},
      {"w13_weight", DType::kU8, "w13_weight_scale_2"},
      {"qweight", DType::kI32, "scales", DType::kF16},
      {"weight_packed", DType::kI32, "weight_scale"},
      {"weight_packed", DType::kU8, "weight_global_scale"},
      {"weight", DType::kU8, "weight.absmax"},
      {"weight", DType::kBF16, "weight.absmax"},
      {"weight", DType::kU8, "weight.nested_absmax"},
      {"weight", DType::kI8, "SCB"},
      {"weight", DType::kU8, "weight_scale", DType::kF8_E4M3},
      {"weight", DType::kU8, "weight_scale_2"},
      {"weight", DType::kU32, "scales", DType::kF16},
  };
  for (const Scheme& scheme : schemes) {
    for (const std::string stem : {"", "layer.up."}) {
      SCOPED_TRACE(stem + scheme.scale);
      const auto model = [&](double scale) {
        return Checkpoint(Named{{stem + scheme.payload, Payload(scheme.payload_type)},
                                {stem + scheme.scale, ScalePair(scale, scheme.scale_type)}});
      };
      EXPECT_THAT(model(4), AllOf(ScalesFinite(), ScalesWithin(0.1, 4), Not(ScalesWithin(0.1, 2))));
      EXPECT_THAT(Rejection(model(kBadScale), ScalesFinite()),
                  AllOf(HasSubstr(stem + scheme.scale), HasSubstr("first NaN at row 1 [1,0]")));
    }
  }
}

TEST(CompanionScales, BytesArePowersOfTwoOrE4M3) {
  for (const std::string stem : {"up_", "up."}) {
    const auto mx = [&](std::uint8_t byte) {
      return Checkpoint(
          Named{{stem + "blocks", Payload(DType::kU8)}, {stem + "scales", ScaleBytes(byte)}});
    };
    EXPECT_THAT(mx(0x7F), ScalesWithin(0x1p-7, 1));
    EXPECT_THAT(mx(0), AllOf(ScalesFinite(), Not(ScalesWithin(1e-30, 1))));
    EXPECT_THAT(mx(0xFF), Not(ScalesFinite()));
  }
  const auto mlx = [](std::int64_t words_per_scale) {
    return Checkpoint(
        Named{{"weight", Payload(DType::kU32, words_per_scale)}, {"scales", ScaleBytes(0x7F)}});
  };
  EXPECT_THAT(mlx(4), ScalesFinite());
  EXPECT_THAT(mlx(2), Not(ScalesFinite()));
}

TEST(CompanionScales, OffsetsMustBeFiniteAndCodesAreNoScales) {
  const Checkpoint mlx(Named{{"weight", Payload(DType::kU32)}, {"scales", ScalePair(0.5)}});
  EXPECT_THAT(mlx.With("biases", ScalePair(1e-9)), ScalesWithin(0.1, 1));
  EXPECT_THAT(mlx.With("biases", ScalePair(kBadScale)), Not(ScalesFinite()));
  EXPECT_THAT(mlx.With("bias", ScalePair(kBadScale)), ScalesFinite());
  EXPECT_THAT(Checkpoint(Named{{"weight", Payload(DType::kU8)},
                               {"weight.absmax", ScaleBytes(0xFF)},
                               {"weight.nested_absmax", ScalePair(1)}}),
              ScalesFinite());
}

TEST(CompanionScales, PlainParametersAreNotScales) {
  Named plain = {{"a.weight", Payload(DType::kBF16)}, {"q.weight", Payload(DType::kF8_E4M3)}};
  for (const char* name : {"scale", "a.scale", "a.scales", "a.biases", "a.input_scale",
                           "logit_scale", "a.layer_scale", "q.upscales", "loss_weight_scale"}) {
    plain[name] = ScalePair(kBadScale);
  }
  EXPECT_THROW((void)Value(Checkpoint(plain), ScalesFinite()), UsageError);
  EXPECT_THROW((void)Value(Checkpoint(plain).Select("*.scale"), ScalesFinite()), UsageError);
  EXPECT_THAT(Checkpoint(plain).With("q.weight_scale", ScalePair(1)), ScalesFinite());
}

TEST(CompanionScales, CanBePickedOutWithoutTheirPayloads) {
  const Checkpoint gptq(Named{{"up.qweight", Payload(DType::kI32)}, {"up.scales", ScalePair(4)}});
  EXPECT_THAT(gptq.Select("*.scales"), AllOf(ScalesFinite(), Not(ScalesWithin(0, 1))));

  detail::TensorData stored = detail::DataOf(ScalePair(kBadScale));
  stored.origin.emplace().name = "up.weight_scale";
  EXPECT_EQ(Rejection(detail::MakeTensor(stored), ScalesFinite()),
            "with scales: 1 of 2 non-finite; first NaN at row 1 [1,0]");
}

TEST(CompanionScales, HaveNamesThatAPayloadPredicts) {
  EXPECT_THAT(detail::ScaleNamesOf("up.qweight", DType::kI32), Contains("up.scales"));
  EXPECT_THAT(detail::ScaleNamesOf("up.weight", DType::kF8_E4M3), Contains("up.weight_scale_inv"));
  EXPECT_THAT(detail::ScaleNamesOf("up.weight", DType::kBF16), IsEmpty());
  EXPECT_THAT(detail::ScaleNamesOf("up.weight_scale", DType::kF8_E4M3), IsEmpty());
}

}  // namespace
}  // namespace ckptest::test
