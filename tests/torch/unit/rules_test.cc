// The rules and the wording of a strict load, on modules that are only described.
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "ckptest/torch.h"
#include "support/testing.h"
#include "torch/loading.h"

namespace ckptest::detail {
namespace {

using test::Rejection;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using Shapes = std::map<std::string, Shape>;

Checkpoint CheckpointShaped(const Shapes& shapes) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, shape] : shapes) tensors.emplace(name, test::Gaussian(shape, 1));
  return Checkpoint(tensors);
}

CheckpointMatcher LoadsIntoShapes(const Shapes& shapes, const LoadOptions& options = {}) {
  ModuleSchema module{"Net", {}};
  for (const auto& [name, shape] : shapes) {
    module.slots.push_back({name, DType::kF32, shape, module.slots.size()});
  }
  return LoadsStrictlyInto(module, options);
}

std::string WhyShapesDoNotLoad(const Shapes& stored, const Shapes& wanted) {
  return Rejection(CheckpointShaped(stored), LoadsIntoShapes(wanted));
}

Shapes Layers(int count, const std::string& prefix, const Shapes& layer) {
  Shapes shapes;
  for (int i = 0; i < count; ++i) {
    for (const auto& [name, shape] : layer) shapes[prefix + std::to_string(i) + "." + name] = shape;
  }
  return shapes;
}

// "", or why the values do not load into a tensor of that dtype.
std::string LossOf(const Tensor& tensor, DType dtype) {
  ::testing::StringMatchResultListener why;
  const auto matcher = LoadsStrictlyInto({"Net", {{"w", dtype, tensor.shape()}}}, {});
  return matcher.MatchAndExplain(Checkpoint({{"w", tensor}}), &why) ? "" : why.str();
}

template <class T>
Tensor OneValue(T value) {
  return Tensor::From({1}, std::vector<T>{value});
}

TEST(StrictRules, LeaveOutTheExtrasOfASavedModule) {
  const Checkpoint whole = Checkpoint::Open(test::DataPath("modules/whole.pt"));
  Shapes state = {{"fc.weight", {2, 2}}, {"fc.bias", {2}}};
  EXPECT_THAT(whole, LoadsIntoShapes(state));
  state["mask"] = {2};
  EXPECT_THAT(Rejection(whole, LoadsIntoShapes(state)), HasSubstr("missing: mask"));
}

TEST(StrictWording, DescribesTheModuleAndTheOptions) {
  const auto matcher =
      LoadsIntoShapes({{"a", {1}}, {"b", {1}}},
                      {.exact_dtypes = true, .accept_tied = true, .ignore = {"*.x", "y"}});
  EXPECT_EQ(::testing::DescribeMatcher<const Checkpoint&>(matcher),
            "loads strictly into Net (2 tensors; exact dtypes; tied names may be absent; "
            "ignoring *.x, y)");
  EXPECT_EQ(::testing::DescribeMatcher<const Checkpoint&>(LoadsIntoShapes({{"a", {1}}}), true),
            "does not load strictly into Net (1 tensor)");
}

TEST(StrictWording, ListsEveryKindOfFault) {
  EXPECT_EQ(
      WhyShapesDoNotLoad({{"conv", {4, 2, 1}}, {"fc", {2, 3}}, {"norm", {1}}, {"leftover", {9}}},
                         {{"conv", {4, 2}}, {"fc", {3, 2}}, {"norm", {8}}, {"a", {5}}, {"b", {5}}}),
      "where 2 names are missing, 1 name is unexpected and 3 tensors do not fit\n"
      "    missing: a, b\n"
      "    unexpected: leftover\n"
      "    conv  is [4,2,1], the module's is [4,2]: only axes of size 1 differ; use Reshaped()\n"
      "    fc  is [2,3], the module's is [3,2]: it looks transposed; use Transposed()\n"
      "    norm  is [1], the module's is [8]");
}

TEST(StrictWording, NamesThePrefixOnce) {
  const Shapes module = {{"fc.weight", {2, 2}}, {"fc.bias", {2}}};
  EXPECT_EQ(
      WhyShapesDoNotLoad({{"module.fc.weight", {2, 2}}, {"module.fc.bias", {2}}}, module),
      "where 2 names are missing and 2 names are unexpected\n"
      "    the checkpoint has the prefix \"module.\" on 2 names: use StripPrefixes({\"module.\"})");
  EXPECT_THAT(
      WhyShapesDoNotLoad(
          {{"model.fc.weight", {2, 2}}, {"model.fc.bias", {2}}, {"optimizer.step", {}}}, module),
      AllOf(HasSubstr(R"(use Under("model."))"), HasSubstr("also unexpected: optimizer.step")));
  EXPECT_THAT(WhyShapesDoNotLoad({{"weight", {2, 2}}, {"bias", {2}}}, module),
              HasSubstr(R"(the module has the prefix "fc." on 2 names)"));
}

TEST(StrictWording, PairsRenamesByShapeAndName) {
  const Shapes stored =
      Layers(12, "h.", {{"attn.q", {2, 2}}, {"attn.k", {2, 2}}, {"ln.gamma", {2}}});
  const Shapes wanted =
      Layers(12, "h.", {{"mix.q", {2, 2}}, {"mix.k", {2, 2}}, {"ln.weight", {2}}});
  EXPECT_EQ(WhyShapesDoNotLoad(stored, wanted),
            "where 36 names are missing and 36 names are unexpected\n"
            "    missing (36): h.{0..11}.ln.weight, h.{0..11}.mix.k, h.{0..11}.mix.q\n"
            "    unexpected (36): h.{0..11}.attn.k, h.{0..11}.attn.q, h.{0..11}.ln.gamma\n"
            "    likely rename: \"attn\" to \"mix\" in 24 names, such as h.0.attn.k -> h.0.mix.k\n"
            "    likely rename: \"gamma\" to \"weight\" in 12 names, such as h.0.ln.gamma -> "
            "h.0.ln.weight");
}

TEST(StrictWording, SeesAWrapperInsideANameAndARenumbering) {
  EXPECT_THAT(
      WhyShapesDoNotLoad(Layers(2, "h.", {{"_orig_mod.w", {2}}}), Layers(2, "h.", {{"w", {2}}})),
      HasSubstr(R"(has the inner part "_orig_mod" in 2 names: drop it with Renamed())"));
  EXPECT_THAT(WhyShapesDoNotLoad({{"0.w", {1}}, {"2.w", {3}}, {"2.b", {3}}},
                                 {{"0.w", {1}}, {"3.w", {3}}, {"3.b", {3}}}),
              HasSubstr(R"("2" to "3" in 2 names)"));
}

TEST(StrictWording, DoesNotGuessWithoutGrounds) {
  EXPECT_THAT(WhyShapesDoNotLoad({{"x", {1}}, {"a.gamma", {2}}}, {{"x", {1}}, {"a.weight", {3}}}),
              Not(HasSubstr("rename")));
  EXPECT_THAT(
      WhyShapesDoNotLoad({{"a.wq", {2}}, {"a.wk", {2}}}, {{"a.q_proj", {2}}, {"a.k_proj", {2}}}),
      Not(HasSubstr("rename")));
}

TEST(StrictWording, NeverOffersAnotherLayersTensor) {
  const Shapes norm = {{"norm.w", {2}}};
  const Shapes nested = {{"0.norm.w", {2}}, {"1.norm.w", {2}}};
  const auto no_advice =
      AllOf(Not(HasSubstr("rename")), Not(HasSubstr("Renamed")), Not(HasSubstr("prefix")));
  EXPECT_THAT(WhyShapesDoNotLoad(Layers(2, "h.", nested), Layers(4, "h.", norm)), no_advice);
  EXPECT_THAT(WhyShapesDoNotLoad({{"h.1.w", {2}}, {"h.2.w", {2}}}, Layers(2, "h.", {{"w", {2}}})),
              no_advice);
  EXPECT_THAT(
      WhyShapesDoNotLoad({{"ln1.w", {2}}, {"ln2.w", {2}}}, {{"ln0.w", {2}}, {"ln1.w", {2}}}),
      no_advice);
  EXPECT_THAT(WhyShapesDoNotLoad(Layers(3, "h.", {{"attn.norm.w", {2}}, {"mlp.norm.w", {2}}}),
                                 Layers(3, "h.", norm)),
              no_advice);
  EXPECT_THAT(WhyShapesDoNotLoad(Layers(3, "h.", {{"attn.norm.w", {2}}, {"mlp.norm.w", {2}}}),
                                 Layers(3, "h.", {{"pre_ln.w", {2}}, {"post_attn_norm.w", {2}}})),
              no_advice);
  EXPECT_THAT(
      WhyShapesDoNotLoad(Layers(2, "h.", {{"a.w", {2}}}), {{"h.0.a.w", {2}}, {"h.1.b.w", {2}}}),
      no_advice);
}

TEST(StrictWording, PairsFlattenedNamesWithTheirOwnLayer) {
  EXPECT_THAT(
      WhyShapesDoNotLoad({{"h.1.norm.w", {2}}, {"h.11.norm.w", {2}}, {"h.1.mlp.norm.w", {2}}},
                         {{"h_1_norm.w", {2}}, {"h_11_norm.w", {2}}, {"h_1_mlp_norm.w", {2}}}),
      AllOf(HasSubstr("h.1.norm.w -> h_1_norm.w"), HasSubstr("h.11.norm.w -> h_11_norm.w"),
            HasSubstr("h.1.mlp.norm.w -> h_1_mlp_norm.w")));
}

TEST(StrictWording, FitsAScreenHoweverMuchIsWrong) {
  Shapes stored, wanted;
  for (std::int64_t i = 0; i < 1000; ++i) {
    const std::string stem = {static_cast<char>('a' + i % 26), static_cast<char>('a' + i / 26 % 26),
                              static_cast<char>('a' + i / 676)};
    stored[stem + ".old" + stem] = wanted[stem + ".new" + stem] = {1 + i % 7};
    stored[stem + ".w"] = {1};
    wanted[stem + ".w"] = {2 + i};
  }
  const std::string why = WhyShapesDoNotLoad(stored, wanted);
  EXPECT_THAT(why, HasSubstr("1,000 tensors do not fit"));
  EXPECT_LE(std::ranges::count(why, '\n'), 30) << why;
}

TEST(StrictRules, NothingPassesUnchecked) {
  const Shapes shapes = {{"w", {2}}};
  EXPECT_THROW(LoadsIntoShapes({}).Matches(CheckpointShaped({})), UsageError);
  EXPECT_THROW(LoadsIntoShapes(shapes, {.ignore = {"*"}}).Matches(CheckpointShaped(shapes)),
               UsageError);
  EXPECT_THAT(CheckpointShaped(shapes), Not(LoadsIntoShapes({})));
}

TEST(StrictRules, IgnoredNamesMayBeOnEitherSide) {
  EXPECT_THAT(
      CheckpointShaped({{"w", {2}}, {"a.cache", {1}}, {"b.cache", {1}}}),
      LoadsIntoShapes({{"w", {2}}, {"b.cache", {2}}, {"c.cache", {1}}}, {.ignore = {"*.cache"}}));
}

TEST(StrictRules, OnlyANormLayersCounterIsOptional) {
  EXPECT_THAT(WhyShapesDoNotLoad({{"w", {2}}}, {{"w", {2}}, {"num_batches_tracked", {}}}),
              HasSubstr("missing: num_batches_tracked"));
  EXPECT_THAT(WhyShapesDoNotLoad({{"w", {}}}, {{"w", {1}}}),
              HasSubstr("is [], the module's is [1]"));
}

TEST(StrictRules, EveryTensorIsRead) {
  const Checkpoint unreadable = CheckpointShaped({{"w", {2}}}).Map([](double) -> double {
    throw ArtifactError("unreadable");
  });
  EXPECT_THROW(LoadsStrictlyInto({"Net", {{"w", DType::kF64, {2}}}}, {}).Matches(unreadable),
               ArtifactError);
}

TEST(StrictValues, AFloatMayRoundButNotOverflow) {
  EXPECT_EQ(LossOf(OneValue(65519.0F), DType::kF16), "");
  EXPECT_THAT(LossOf(OneValue(-65520.0F), DType::kF16), HasSubstr("would overflow"));
  EXPECT_THAT(LossOf(OneValue(70000), DType::kF16), HasSubstr("would overflow"));
  EXPECT_THAT(LossOf(OneValue(std::numeric_limits<float>::max()), DType::kBF16),
              HasSubstr("overflow"));
  EXPECT_THAT(LossOf(OneValue(1e39), DType::kC64), HasSubstr("would overflow"));
  EXPECT_EQ(LossOf(Tensor({3}, {1e-60, HUGE_VAL, NAN}), DType::kF16), "");
}

TEST(StrictValues, AnIntegerTakesOnlyWhatItHoldsExactly) {
  EXPECT_EQ(LossOf(Tensor({2}, {-128, 127}), DType::kI8), "");
  EXPECT_EQ(LossOf(Tensor({2}, {0, 1}), DType::kBOOL), "");
  EXPECT_EQ(LossOf(OneValue((std::uint64_t{1} << 63) - 1), DType::kI64), "");
  EXPECT_NE(LossOf(OneValue(std::uint64_t{1} << 63), DType::kI64), "");
  EXPECT_NE(LossOf(OneValue(128), DType::kI8), "");
  EXPECT_NE(LossOf(OneValue(-1), DType::kU8), "");
  EXPECT_NE(LossOf(OneValue(2), DType::kBOOL), "");
  EXPECT_NE(LossOf(OneValue(NAN), DType::kI64), "");
  EXPECT_THAT(LossOf(OneValue(1.7F), DType::kI64), HasSubstr("the first is 1.7 at [0]"));
}

TEST(StrictValues, LossesAreCountedAndLocatedAcrossChunks) {
  std::vector<float> values(1'000'000, 0.5F);
  values[3] = NAN;
  values[400'017] = 1e6F;
  values.back() = -1e7F;
  EXPECT_EQ(LossOf(Tensor::From({1000, 1000}, values), DType::kF16),
            "where 1 tensor does not fit\n"
            "    w  is F32, and 2 values would overflow the module's F16; the first is 1e+06 at "
            "[400,17]");
}

TEST(StrictValues, Fp8LoadsOnlyAsItself) {
  const Tensor fp8 = test::Gaussian({4}, 1, DType::kF8_E4M3, 1);
  EXPECT_EQ(LossOf(fp8, DType::kF8_E4M3), "");
  EXPECT_THAT(LossOf(fp8, DType::kBF16), HasSubstr("is F8_E4M3, and would become BF16 unscaled"));
  EXPECT_EQ(LossOf(fp8.Cast(DType::kF32), DType::kBF16), "");
}

TEST(StrictTies, MustAgreeInTheModulesDType) {
  const ModuleSchema tied{"Net", {{"a", DType::kF16, {2}, 0}, {"b", DType::kF16, {2}, 0}}};
  const auto both = [](double a, double b) {
    return Checkpoint({{"a", Tensor({2}, {NAN, a})}, {"b", Tensor({2}, {NAN, b})}});
  };
  EXPECT_THAT(both(1, 1 + 1e-9), LoadsStrictlyInto(tied, {}));
  EXPECT_EQ(Rejection(both(1, 1.5), LoadsStrictlyInto(tied, {.accept_tied = true})),
            "where 1 tensor does not fit\n"
            "    b  is tied to a in the module, but they disagree in 1 value; the first is 1.5 vs "
            "1 at [1]");
  EXPECT_EQ(Rejection(both(1, 1).Select("a"), LoadsStrictlyInto(tied, {})),
            "where 1 name is missing\n"
            "    missing: b\n"
            "    b is tied to a, which is present: set {.accept_tied = true}");
  EXPECT_THAT(both(1, 1).Select("b"), LoadsStrictlyInto(tied, {.accept_tied = true}));
  EXPECT_THAT(both(1, 1).Select("b"),
              Not(LoadsStrictlyInto(tied, {.accept_tied = true, .ignore = {"b"}})));
}

}  // namespace
}  // namespace ckptest::detail
