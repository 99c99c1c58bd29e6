// IsRoundedFrom on what the real quantisers wrote: tests/data/generate/rounding.py.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "ckptest/matchers/fidelity.h"
#include "quantised_files.h"
#include "support/blocks.h"
#include "support/file_builders.h"
#include "support/testing.h"
#include "support/weights.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

Checkpoint WithMatricesMoved(double relerr, const Checkpoint& source) {
  return source.MapTensors([relerr](const std::string&, const Tensor& tensor) {
    return tensor.shape().size() >= 2 ? MovedBy(relerr, tensor) : tensor;
  });
}

Checkpoint TunedSource(double relerr) {
  Named tuned;
  const Checkpoint source = RoundingData("source");
  for (const std::string& name : source.names()) {
    const bool is_tuned = name.find("_proj") != std::string::npos;
    tuned.emplace(name, is_tuned ? MovedBy(relerr, source.at(name)) : source.at(name));
  }
  return Checkpoint(tuned);
}

auto Judging(const Checkpoint& subject, const Checkpoint& source) {
  return [=] { return IsRoundedFrom(source).Matches(subject); };
}

TEST(IsRoundedFrom, TellsEachGgmlTypesSourceFromOneNearIt) {
  const Tensor source = SourceOfBlocks();
  const Checkpoint near = Weight(MovedBy(0.01, source));
  const Checkpoint farther = Weight(MovedBy(0.04, source));
  for (const std::string& name : RoundingData("blocks.safetensors").names()) {
    if (name == "source") continue;
    SCOPED_TRACE(name);
    const Checkpoint subject = Weight(QuantisedAs(name));
    EXPECT_THAT(subject, IsRoundedFrom(Weight(source)));
    // With four levels, or where only the order counts, 4,096 values are too few for 1%.
    const bool is_coarse = name == "Q2_K" || (name[0] == 'Q' && name[1] != '8' && name[3] != 'K');
    EXPECT_THAT(Rejection(subject, IsRoundedFrom(is_coarse ? farther : near)),
                HasSubstr("off the nearest level"));
  }
}

TEST(IsRoundedFrom, TellsEachSchemesSourceFromOneNearIt) {
  for (const char* scheme : {"fp8", "int4", "mlx-8", "nf4", "nvfp4"}) {
    SCOPED_TRACE(scheme);
    EXPECT_THAT(RoundingData(scheme), IsRoundedFrom(RoundingData("source")));
    EXPECT_THAT(Rejection(RoundingData(scheme), IsRoundedFrom(TunedSource(0.03))),
                AllOf(HasSubstr("7 of 12 tensors fail"), HasSubstr("down_proj")));
  }
}

TEST(IsRoundedFrom, SeesThroughTheConverter) {
  for (const char* architecture : {"llama", "mixtral", "gpt2"}) {
    const Path folder = DataPath("quants") / architecture;
    const Checkpoint gguf = Checkpoint::Open(folder / "Q8_0.gguf");
    const Checkpoint source = Checkpoint::Open(folder / "model.safetensors");
    EXPECT_THAT(gguf, IsRoundedFrom(source)) << architecture;
    EXPECT_THAT(gguf, Not(IsRoundedFrom(WithMatricesMoved(0.02, source)))) << architecture;
  }
}

TEST(IsRoundedFrom, TellsWeightsThatAreStoredTransposed) {
  const Checkpoint source = Checkpoint::Open(DataPath("onnx/source.safetensors"));
  for (const char* file : {"dynamic_u8", "dynamic_channels", "qdq_blocks", "nbits"}) {
    const Checkpoint onnx = Checkpoint::Open(DataPath("onnx") / (file + std::string(".onnx")));
    EXPECT_THAT(onnx, IsRoundedFrom(source)) << file;
    EXPECT_THAT(Rejection(onnx, IsRoundedFrom(WithMatricesMoved(0.1, source))),
                HasSubstr("off the nearest"))
        << file;
  }
  const Checkpoint experts = Checkpoint::Open(DataPath("schemes/gpt-oss"));
  const Checkpoint values = Checkpoint::Open(DataPath("schemes/expected/gpt-oss.safetensors"));
  EXPECT_THAT(experts, IsRoundedFrom(values));
  EXPECT_THAT(experts, Not(IsRoundedFrom(WithMatricesMoved(0.2, values))));
}

TEST(IsRoundedFrom, ForgivesARoundingOfTheSourceOnTheWay) {
  const Tensor wide =
      SourceOfBlocks().Map([](double x) { return x * (1 + 0.0019 * std::sin(1e5 * x)); });
  ASSERT_EQ(Values(wide.Cast(DType::kBF16)), Values(SourceOfBlocks()));
  EXPECT_THAT(Weight(QuantisedAs("Q8_0")), IsRoundedFrom(Weight(wide)));
}

TEST(IsRoundedFrom, HoldsAFloatToItsCast) {
  const Tensor wide = Gaussian({8, 64}, 1);
  EXPECT_THAT(Weight(wide.Cast(DType::kBF16)), IsRoundedFrom(Weight(wide)));
  EXPECT_THAT(Weight(wide.Cast(DType::kF16).Cast(DType::kF32)), IsRoundedFrom(Weight(wide)));
  EXPECT_THAT(Weight(MovedBy(0.002, wide)), Not(IsRoundedFrom(Weight(wide))));
}

TEST(IsRoundedFrom, WrongScalesDoNotLoosenTheirOwnCheck) {
  const Checkpoint source = Weight(SourceOfBlocks());
  const auto with_scales = [](std::uint16_t bits) {
    BlockEditor blocks(DType::kQ4_0, {16, 256});
    for (int block = 0; block < 128; ++block) blocks.Set(block, 0, bits);
    return Weight(blocks.tensor());
  };
  EXPECT_THAT(Rejection(with_scales(0), IsRoundedFrom(source)),
              HasSubstr("lost to a scale of zero"));
  for (const std::uint16_t bits : {std::uint16_t{1}, kHalfOne, kHalfInfinity, kHalfNaN}) {
    EXPECT_THAT(with_scales(bits), Not(IsRoundedFrom(source))) << bits;
  }
  EXPECT_THAT(Rejection(with_scales(kHalfNaN), IsRoundedFrom(source)),
              HasSubstr("non-finite values; the first is at [0,0]"));
  // The order of the values is still right.
  EXPECT_THAT(Weight(QuantisedAs("Q4_0")), Not(IsRoundedFrom(Weight(1.2 * SourceOfBlocks()))));
}

TEST(IsRoundedFrom, ExplainsAFailure) {
  const Tensor source = SourceOfBlocks();
  const Checkpoint subject(
      {{"a", QuantisedAs("Q4_K")}, {"b", QuantisedAs("Q4_0.imatrix")}, {"c", QuantisedAs("Q6_K")}});
  const Checkpoint tuned(
      {{"a", MovedBy(0.01, source)}, {"b", MovedBy(0.04, source)}, {"c", source}});
  EXPECT_THAT(
      Rejection(subject, IsRoundedFrom(tuned)),
      AllOf(StartsWith("where 2 of 3 tensors fail\n"),
            ContainsRegex(R"(a  Q4_K\[16,256\] has 0\.[0-9]+% of its values off the nearest level )"
                          R"(\(limit 0\.001%\); at \[[0-9]+,[0-9]+\]: -?0\.[0-9]+ vs -?0\.[0-9]+)"),
            HasSubstr("off the nearest level for any scale (limit 0.001%)"),
            HasSubstr("likely cause: other weights were quantised")));
  const Checkpoint unrelated = Weight(Gaussian({16, 256}, 3));
  EXPECT_THAT(Rejection(Weight(QuantisedAs("Q4_K")), IsRoundedFrom(unrelated)),
              Not(HasSubstr("likely cause")));
}

TEST(IsRoundedFrom, SaysWhatCouldNotBeTold) {
  const Tensor lattice = BlockEditor(DType::kIQ2_XS, {16, 256}).tensor();
  const Tensor source = SourceOfBlocks();
  const Checkpoint both({{"a", source}, {"b", source}});
  EXPECT_EQ(
      Rejection(Checkpoint({{"a", QuantisedAs("Q4_K")}, {"b", lattice}}), Not(IsRoundedFrom(both))),
      "which is rounded from the source in 1 quantised tensor and 0 plain ones\n"
      "    1 tensor could not be told: IQ2_XS (1)");
  // That the plain tensors are the source's says nothing of the quantised ones.
  EXPECT_THAT(Judging(Checkpoint({{"a", source}, {"b", lattice}}), both),
              ThrowsWith<UsageError>("cannot tell", "IQ2_XS", "IsFaithfulTo"));
}

TEST(IsRoundedFrom, CannotJudgeGptqOrSmoothing) {
  const Checkpoint source = RoundingData("source");
  EXPECT_THAT(Judging(RoundingData("gptq"), source),
              ThrowsWith<UsageError>("recipe.yaml names GPTQModifier"));
  EXPECT_THAT(Judging(RoundingData("smoothquant"), source),
              ThrowsWith<UsageError>("as after AWQ or SmoothQuant"));
  const TempDir dir;
  const Path copy = CopyOfData("rounding/gptq", dir / "gptq");
  std::filesystem::remove(copy / "recipe.yaml");
  EXPECT_THAT(Judging(Checkpoint::Open(copy), source), ThrowsWith<UsageError>("as after GPTQ"));
  for (const auto& [scheme, why] : {std::pair("gptq-4", "stored as GPTQ"),
                                    {"awq", "stored as AWQ"},
                                    {"compressed-old-int3", "actorder"}}) {
    const Path expected = DataPath("schemes/expected") / (scheme + std::string(".safetensors"));
    EXPECT_THAT(Judging(Checkpoint::Open(DataPath("schemes") / scheme), Checkpoint::Open(expected)),
                ThrowsWith<UsageError>(why));
  }
}

TEST(IsRoundedFrom, FailsOnNamesAndShapesUnlessIgnored) {
  const Tensor source = SourceOfBlocks();
  const Checkpoint subject({{"a", QuantisedAs("Q4_K")}, {"extra", source}, {"flat", source}});
  const Checkpoint other({{"a", source}, {"flat", source.Reshaped({64, 64})}, {"lost", source}});
  EXPECT_THAT(Rejection(subject, IsRoundedFrom(other)),
              AllOf(HasSubstr("extra"), HasSubstr("flat"), HasSubstr("lost")));
  EXPECT_THAT(subject, IsRoundedFrom(other, {.ignore = {"extra", "flat", "lost"}}));
}

TEST(IsRoundedFrom, TakesSlack) {
  const Checkpoint near = Weight(MovedBy(0.01, SourceOfBlocks()));
  EXPECT_THAT(Weight(QuantisedAs("Q4_K")), IsRoundedFrom(near, {.slack = 50}));
  for (const double slack : {0.0, -1.0, double{NAN}, double{INFINITY}}) {
    EXPECT_THAT([&] { (void)IsRoundedFrom(near, {.slack = slack}); },
                ThrowsWith<UsageError>("slack"));
  }
}

}  // namespace
}  // namespace ckptest::test
