// tolerance.h, and the matchers on values, scales, health and files. Each accepts and rejects.
#include <cmath>
#include <functional>
#include <optional>
#include <sstream>
#include <type_traits>

#include "support.h"

namespace {

static_assert(std::same_as<TensorMatcher, ::testing::Matcher<const Tensor&>>);
static_assert(std::same_as<CheckpointMatcher, ::testing::Matcher<const Checkpoint&>>);
static_assert(
    std::same_as<ToleranceFor, std::function<Tolerance(const std::string&, const Tensor&)>>);
static_assert(CountFromZero(Over::kMatrix, Over::kRow, Over::kTensor, Over::kAll));
static_assert(AreOfType<std::optional<double>>(&Tolerance::relerr, &Tolerance::cos,
                                               &Tolerance::max_abs, &Closeness::rtol,
                                               &Closeness::atol));
static_assert(AreOfType<std::optional<Over>>(&Tolerance::over));
static_assert(AreOfType<NameTheFields>(&Tolerance::_, &Closeness::_, &OpenOptions::_));
static_assert(!Tolerance().relerr && !Tolerance().cos && !Tolerance().max_abs && !Tolerance().over);
static_assert(!Closeness().rtol && !Closeness().atol);

// From [3, 4] to [4, 3], relerr is 0.283, cos is 0.96 and max_abs is 1.
TEST(Nearness, HasThreeBounds) {
  const Tensor actual = Vector({4, 3}), reference = Vector({3, 4});
  const auto expect = [&](const Tolerance& tolerance, bool holds) {
    const auto for_each = [=](const std::string&, const Tensor&) { return tolerance; };
    EXPECT_EQ(TensorNear(reference, tolerance).Matches(actual), holds);
    EXPECT_EQ(TensorNear(reference, for_each).Matches(actual), holds);
    EXPECT_EQ(CheckpointNear(Single({3, 4}), tolerance).Matches(Single({4, 3})), holds);
    EXPECT_EQ(CheckpointNear(Single({3, 4}), for_each).Matches(Single({4, 3})), holds);
  };
  expect({.relerr = 0.29, .cos = 0.95, .max_abs = 1, .over = Over::kTensor}, true);
  expect({.relerr = 0.28}, false);
  expect({.cos = 0.97}, false);
  expect({.max_abs = 0.99}, false);
  EXPECT_THAT(actual, TensorNear(reference, {.relerr = 0.29}));
  EXPECT_THAT(actual, TensorNear(reference, 0.29, 0.95));
  EXPECT_THAT(actual, Not(TensorNear(reference, 0.29, 0.97)));
  EXPECT_THROW(TensorNear(reference, 0.999, 0.001).Matches(actual), UsageError);
  EXPECT_THROW(TensorNear(reference, Tolerance()).Matches(actual), UsageError);
}

TEST(Nearness, HasFourSpans) {
  const Tensor ones({2, 2, 1}, {1, 1, 1, 1});
  const Checkpoint reference({{"a", ones}, {"b", ones}});
  const Checkpoint actual = reference.With("a", Tensor({2, 2, 1}, {2, 1, 1, 1}));
  const std::map<Over, double> relerrs = {
      {Over::kRow, 1}, {Over::kMatrix, 0.707}, {Over::kTensor, 0.5}, {Over::kAll, 0.354}};
  for (const auto& [over, relerr] : relerrs) {
    EXPECT_THAT(actual, CheckpointNear(reference, {.relerr = relerr + 0.01, .over = over}));
    EXPECT_THAT(actual, Not(CheckpointNear(reference, {.relerr = relerr - 0.01, .over = over})));
  }
  EXPECT_THAT(actual, CheckpointNear(reference, {.relerr = 0.51}));
}

TEST(TensorClose, JudgesEachValue) {
  EXPECT_THAT(Vector({1 + 1e-9}), TensorClose(Vector({1})));
  EXPECT_THAT(Vector({1 + 1e-6}), Not(TensorClose(Vector({1}))));
  EXPECT_THAT(Vector({12}), TensorClose(Vector({10}), {.rtol = 0.1, .atol = 1.1}));
  EXPECT_THAT(Vector({12}), Not(TensorClose(Vector({10}), {.rtol = 0.1, .atol = 0.9})));
  EXPECT_THROW(TensorClose(Vector({1}), {.rtol = 0.1}).Matches(Vector({1})), UsageError);
}

template <class Subject>
void ExpectRelationsTo(const Subject& base) {
  const Subject cast = base.Cast(DType::kBF16), moved = 1.5 * base;
  EXPECT_THAT(base, AllOf(IdenticalTo(base), CastEqualTo(base), Not(ChangedFrom(base))));
  EXPECT_THAT(cast, AllOf(Not(IdenticalTo(base)), CastEqualTo(base), Not(ChangedFrom(base))));
  EXPECT_THAT(moved, AllOf(Not(IdenticalTo(base)), Not(CastEqualTo(base)), ChangedFrom(base)));
}

TEST(Relations, HoldForTensorsAndCheckpoints) {
  ExpectRelationsTo(Vector({0.1, 0.2}));
  ExpectRelationsTo(Single({0.1, 0.2}));
}

TEST(ValueMatchers, NeedNoReference) {
  EXPECT_THAT(Vector({1, 2}), AllOf(HasShape({2}), HasDType(DType::kF64), AllFinite()));
  EXPECT_THAT(Vector({1, NAN}), AllOf(Not(HasShape({1, 2})), Not(HasDType(DType::kF32)),
                                      Not(AllFinite()), Not(AllZero())));
  EXPECT_THAT(Vector({0, 0}), AllZero());
  EXPECT_THAT(Single({0, 0}), AllOf(AllFinite(), AllZero(), EveryTensor(HasShape({2}))));
  EXPECT_THAT(Single({0, INFINITY}),
              AllOf(Not(AllFinite()), Not(AllZero()), Not(EveryTensor(AllZero()))));
}

TEST(EitherMatchers, AreMadeOfTwoAndConvertToBoth) {
  static_assert(std::is_void_v<EitherMatcher::is_gtest_matcher>);
  const EitherMatcher either(HasShape({1}), EveryTensor(HasShape({1})));
  ::testing::StringMatchResultListener listener;
  EXPECT_TRUE(either.MatchAndExplain(Vector({1}), &listener));
  EXPECT_FALSE(either.MatchAndExplain(Single({1, 2}), &listener));
  std::ostringstream is, is_not;
  either.DescribeTo(&is);
  either.DescribeNegationTo(&is_not);
  EXPECT_NE(is.str(), is_not.str());

  const std::vector<EitherMatcher> all = {AllFinite(), ScalesFinite(), ScalesWithin(0, 1)};
  for (const EitherMatcher& each : all) {
    const TensorMatcher for_tensor = each;
    const CheckpointMatcher for_checkpoint = each;
    EXPECT_THAT(LlamaGguf().at("output.weight"), for_tensor);
    EXPECT_THAT(LlamaGguf(), for_checkpoint);
  }
}

TEST(ScaleMatchers, RejectBadScales) {
  const std::vector<std::byte> ones(34, std::byte{0xff});
  EXPECT_THAT(Tensor::FromBytes(DType::kQ8_0, {32}, ones), Not(ScalesFinite()));
  EXPECT_THAT(LlamaGguf(), Not(ScalesWithin(1, 2)));
  EXPECT_THROW(::testing::Value(Single({1}), ScalesFinite()), UsageError);
}

using FileMatchers = InScratchFolder;

TEST_F(FileMatchers, FindDamage) {
  EXPECT_THAT(LlamaGguf(), AllOf(IsIntact(), LooksHealthy()));
  EXPECT_THAT(LlamaSource().With("model.norm.weight", Vector({1, NAN})), Not(LooksHealthy()));
  SaveFlawedShards();
  EXPECT_THAT(Checkpoint::Open("sharded"), Not(IsIntact()));
  EXPECT_THROW(IsIntact().Matches(Single({1})), UsageError);
}

TEST(Mutations, TestAContract) {
  const std::vector<Mutation<Checkpoint>> faults = CommonFaults();
  const ::testing::AssertionResult strict =
      RejectsMutations(LlamaSource(), IdenticalTo(LlamaSource()), faults);
  EXPECT_TRUE(strict);
  EXPECT_FALSE(RejectsMutations(LlamaSource(), AllFinite(), faults));

  const Mutation<int> negated = {"negated", [](const int& x) { return -x; }};
  const Mutation<int> unfit = {.name = "unfit",
                               .apply = [](const int& x) { return x; },
                               .fits = [](const int&) { return false; }};
  EXPECT_FALSE(negated.fits);
  EXPECT_TRUE(RejectsMutations(1, ::testing::Gt(0), {negated, unfit}));
  EXPECT_FALSE(RejectsMutations<int>(1, ::testing::Gt(0), {unfit}));
  EXPECT_FALSE(RejectsMutations(1, ::testing::Ne(0), {negated}));
}

}  // namespace
