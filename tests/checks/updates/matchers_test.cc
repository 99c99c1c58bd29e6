#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "ckptest/matchers/updates.h"
#include "io/file.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Value;
using RunsByRate = std::map<double, Checkpoint>;

Checkpoint GaussianLayers(int seed, DType dtype, double sigma) {
  return Checkpoint({{"attention", Gaussian({32, 48}, seed, dtype, sigma)},
                     {"mlp", Gaussian({40, 32}, seed + 1, dtype, sigma)},
                     {"norm", Gaussian({64}, seed + 2, dtype, sigma)}});
}

Checkpoint JustW(Tensor tensor) { return Checkpoint({{"w", std::move(tensor)}}); }

class UpdateMatchesReferenceTest : public ::testing::Test {
 protected:
  Checkpoint Stepped(const Checkpoint& step) const { return (before_ + step).Cast(DType::kF32); }
  CheckpointMatcher Matches(const Tolerance& tolerance = {.relerr = 1e-3}) const {
    return UpdateMatchesReference(before_, update_, tolerance);
  }

  const Checkpoint before_ = GaussianLayers(10, DType::kF32, 0.02);
  const Checkpoint update_ = GaussianLayers(20, DType::kF64, 2e-4);
};

TEST_F(UpdateMatchesReferenceTest, AcceptsTheStepAndSaysWhatItChecked) {
  EXPECT_THAT(Stepped(update_), Matches());
  EXPECT_THAT(Rejection(Stepped(update_), Not(Matches())),
              HasSubstr("whose step over 3 tensors has relerr"));
  EXPECT_THAT(::testing::DescribeMatcher<const Checkpoint&>(Matches()),
              AllOf(::testing::StartsWith("differs from"), HasSubstr("relerr <= 0.001")));
  EXPECT_THAT(::testing::DescribeMatcher<const Checkpoint&>(Matches(), true),
              ::testing::StartsWith("does not differ from"));
}

TEST_F(UpdateMatchesReferenceTest, GivesTheWholeMessage) {
  const Checkpoint before(
      {{"a", Tensor({2}, {1, 1})}, {"b", Tensor({2}, {1, 1})}, {"c", Tensor({2}, {1, 1})}});
  const Checkpoint update = before.MapTensors([](auto&, auto&) { return Tensor({2}, {3, 4}); });
  const Checkpoint after = before.With("b", Tensor({2}, {7, 9})).With("c", Tensor({2}, {4, 5}));
  EXPECT_EQ(Rejection(after, UpdateMatchesReference(before, update, {.relerr = 0.01})),
            R"(where 2 of 3 tensors fail
    the whole step: relerr 0.816, cos 0.775, largest error 4 beside the reference's largest value 4
    did not move: a
    b  [2] relerr 1 > 0.01, cos 1; most at [1]: 8 vs 4
      largest error 4 beside the reference's largest value 4
      likely cause: the step is the reference times 2 (a wrong learning rate?), up to relerr 0)");
}

TEST_F(UpdateMatchesReferenceTest, RejectsAnOptimizerThatDidNothing) {
  for (const Tolerance& tolerance :
       {Tolerance{.relerr = 0.9}, Tolerance{.cos = 0.1}, Tolerance{.max_abs = 1},
        Tolerance{.relerr = 0.9, .over = Over::kAll}}) {
    EXPECT_THAT(Rejection(before_, Matches(tolerance)),
                AllOf(HasSubstr("nothing moved"), HasSubstr("did not move: attention, mlp, norm"),
                      Not(HasSubstr("rounding"))));
  }
}

TEST_F(UpdateMatchesReferenceTest, HoldsFrozenTensorsToAZeroUpdate) {
  const Checkpoint frozen_mlp = update_.With("mlp", 0 * update_.at("mlp"));
  const CheckpointMatcher matches = UpdateMatchesReference(before_, frozen_mlp, {.relerr = 1e-3});
  EXPECT_THAT(Stepped(frozen_mlp), matches);
  EXPECT_THAT(Rejection(Stepped(update_), matches),
              AllOf(HasSubstr("mlp"), HasSubstr("its reference update is zero")));
  EXPECT_THAT(Rejection(before_, matches), HasSubstr("did not move: attention, norm"));
}

TEST_F(UpdateMatchesReferenceTest, NamesAConstantFactor) {
  const std::map<double, std::string> factors = {
      {10, "times 10 (a wrong learning rate?)"},
      {0.01, "times 0.01 (a wrong learning rate?)"},
      {1.004, "times 1.004 (a wrong learning rate?)"},
      {-1, "times -1 (the wrong sign?)"},
      {-3, "times -3 (the wrong sign and learning rate?)"}};
  for (const auto& [factor, text] : factors) {
    EXPECT_THAT(Rejection(Stepped(factor * update_), Matches()),
                AllOf(HasSubstr("for all below: the step is the reference " + text),
                      Not(HasSubstr("rounding"))));
  }
  const Checkpoint in_groups = (2 * update_).With("mlp", 5 * update_.at("mlp"));
  EXPECT_THAT(Rejection(Stepped(in_groups), Matches()),
              AllOf(HasSubstr("times 2 "), HasSubstr("times 5 "), Not(HasSubstr("for all"))));
}

TEST_F(UpdateMatchesReferenceTest, InventsNoCauseForNoise) {
  for (const double sigma : {1e-6, 1e-5, 1e-4, 1e-2}) {
    const Checkpoint noisy = update_ + GaussianLayers(30, DType::kF64, sigma);
    EXPECT_THAT(Rejection(Stepped(noisy), Matches()), Not(HasSubstr("cause"))) << sigma;
  }
}

TEST_F(UpdateMatchesReferenceTest, SaysWhenTheToleranceIsBelowTheRoundingOfAStepInTwoParts) {
  const Checkpoint decay = -1e-3 * before_;
  const Checkpoint after = (Stepped(decay) + update_).Cast(DType::kF32);
  EXPECT_THAT(Rejection(after, UpdateMatchesReference(before_, decay + update_, {.relerr = 1e-7})),
              AllOf(HasSubstr("the size of a few roundings to F32"), Not(HasSubstr("explains"))));
}

TEST_F(UpdateMatchesReferenceTest, PassesOnOtherDiagnoses) {
  const Checkpoint before = JustW(Gaussian({48, 48}, 1));
  const Checkpoint update = JustW(Gaussian({48, 48}, 2));
  EXPECT_THAT(Rejection(before + JustW(update.at("w").Transposed()),
                        UpdateMatchesReference(before, update, {.relerr = 1e-3})),
              AllOf(HasSubstr("likely cause"), HasSubstr("transposed")));
}

TEST_F(UpdateMatchesReferenceTest, NeverAcceptsNonFiniteValues) {
  const Checkpoint zeros = JustW(Tensor({2}, {0, 0}));
  const Checkpoint ones = JustW(Tensor({2}, {1, 1}));
  const Checkpoint poisoned = JustW(Tensor({2}, {1, NAN}));
  for (const Over over : {Over::kTensor, Over::kRow, Over::kAll}) {
    const Tolerance loose{.max_abs = 100, .over = over};
    EXPECT_THAT(Rejection(poisoned, UpdateMatchesReference(zeros, ones, loose)),
                AllOf(HasSubstr("1 non-finite value"), HasSubstr("at [1]: NaN vs 1")));
    EXPECT_THAT(ones, Not(UpdateMatchesReference(poisoned, ones, loose)));
    EXPECT_THAT(poisoned, Not(UpdateMatchesReference(zeros, poisoned, loose)));
  }
}

TEST_F(UpdateMatchesReferenceTest, JudgesTheSpanThatTheToleranceNames) {
  const Checkpoint no_norm = Stepped(update_.With("norm", 0 * update_.at("norm")));
  EXPECT_THAT(no_norm, Not(Matches({.relerr = 0.3})));
  EXPECT_THAT(no_norm, Matches({.relerr = 0.3, .over = Over::kAll}));
  EXPECT_THAT(Rejection(no_norm, Matches({.relerr = 0.1, .over = Over::kAll})),
              HasSubstr("did not move: norm"));

  const Tensor mlp = update_.at("mlp");
  const Tensor dead_row = JoinRows(1, {mlp.Slice(0, 0, 39), 0 * mlp.Slice(0, 39, 40)});
  const Checkpoint after = Stepped(update_.With("mlp", dead_row));
  EXPECT_THAT(after, Matches({.relerr = 0.3}));
  EXPECT_THAT(Rejection(after, Matches({.relerr = 0.3, .over = Over::kRow})),
              HasSubstr("1 of 40 rows fails: row 39"));
}

TEST_F(UpdateMatchesReferenceTest, ChoosesAToleranceFromTheStoredTensor) {
  const Checkpoint exact = Stepped(update_);
  const Checkpoint after = exact.With("mlp", exact.at("mlp").Cast(DType::kF16));
  const auto by_dtype = [](const std::string&, const Tensor& stored) {
    return Tolerance{.relerr = stored.dtype() == DType::kF16 ? 0.1 : 1e-3};
  };
  EXPECT_THAT(after, Not(Matches()));
  EXPECT_THAT(after, UpdateMatchesReference(before_, update_, by_dtype));
}

TEST_F(UpdateMatchesReferenceTest, FitsOnAScreen) {
  std::map<std::string, Tensor> before, update;
  for (int i = 0; i < 26 * 26; ++i) {
    const std::string name = {static_cast<char>('a' + i / 26), static_cast<char>('a' + i % 26)};
    before[name] = Gaussian({8}, i);
    update[name] = Gaussian({8}, 1000 + i);
  }
  const Checkpoint start(before);
  const Checkpoint after = start.MapTensors([](const std::string& name, const Tensor& tensor) {
    return name[0] < 'm' ? tensor : 2 * tensor;
  });
  const std::string why =
      Rejection(after, UpdateMatchesReference(start, Checkpoint(update), {.relerr = 0.1}));
  EXPECT_LE(std::count(why.begin(), why.end(), '\n'), 26) << why;
}

TEST_F(UpdateMatchesReferenceTest, RefusesWhatItCannotJudge) {
  EXPECT_THAT([&] { Value(before_.Except("mlp"), Matches()); }, ThrowsWith<UsageError>("mlp"));
  EXPECT_THAT([&] { Value(before_.With("norm", Tensor({1}, {1})), Matches()); },
              ThrowsWith<UsageError>("norm", "[64]"));
  EXPECT_THAT(
      [&] {
        Value(before_, UpdateMatchesReference(before_, update_.Except("norm"), {.cos = 0.9}));
      },
      ThrowsWith<UsageError>("norm"));
  EXPECT_THROW((void)Matches({}), UsageError);
  EXPECT_THROW((void)UpdateMatchesReference(before_, update_, ToleranceFor()), UsageError);
  const Checkpoint empty = JustW(Tensor({0}, {}));
  EXPECT_THROW(Value(empty, UpdateMatchesReference(empty, empty, {.cos = 0.9})), UsageError);
}

TEST_F(UpdateMatchesReferenceTest, RefusesAShapeThatACallbackGetsWrong) {
  const Checkpoint flat =
      update_.MapTensors([](auto&, const Tensor& t) { return t.Reshaped({-1}); });
  EXPECT_THAT([&] { Value(Stepped(update_), UpdateMatchesReference(before_, flat, {.cos = 0.9})); },
              ThrowsWith<UsageError>("attention", "[32,48]"));
}

TEST_F(UpdateMatchesReferenceTest, RunsACallbackOnceForEachTensorOnAPass) {
  int calls = 0;
  const Checkpoint counted = update_.MapTensors([&](auto&, const Tensor& t) { return ++calls, t; });
  EXPECT_THAT(Stepped(update_), UpdateMatchesReference(before_, counted, {.relerr = 1e-3}));
  EXPECT_EQ(calls, 3);
}

TEST_F(UpdateMatchesReferenceTest, LetsACallbacksExceptionThrough) {
  const Checkpoint broken = update_.Map([](double) -> double { throw std::domain_error("mine"); });
  EXPECT_THAT([&] { Value(before_, UpdateMatchesReference(before_, broken, {.cos = 0.9})); },
              ThrowsWith<std::domain_error>("mine"));
}

// Merges that PyTorch made into BF16 weights.
class LoraMergeTest : public ::testing::Test {
 protected:
  Checkpoint Saved(const std::string& name) const { return JustW(file_.at(name)); }
  CheckpointMatcher Adds(const Checkpoint& update) const {
    return UpdateMatchesReference(Saved("base"), update, {.relerr = 0.01});
  }

  const Checkpoint file_ = Checkpoint::Open(DataPath("updates/lora.safetensors"));
  const Checkpoint delta_ = JustW(2 * MatMul(file_.at("b"), file_.at("a")));
};

TEST_F(LoraMergeTest, RoundingIsNamedWithAReferenceThatPasses) {
  EXPECT_THAT(Rejection(Saved("merged_in_f32"), Adds(delta_)),
              AllOf(HasSubstr("rounding to BF16 alone explains the error"),
                    HasSubstr("(before + update).Cast(DType::kBF16) - before")));
  EXPECT_THAT(Saved("merged_in_f32"),
              Adds((Saved("base") + delta_).Cast(DType::kBF16) - Saved("base")));
}

TEST_F(LoraMergeTest, RoundingTwiceIsNotCalledRoundingAlone) {
  EXPECT_THAT(Rejection(Saved("merged_in_bf16"), Adds(delta_)),
              HasSubstr("rounding to BF16 explains most of the error"));
}

TEST_F(LoraMergeTest, AWrongScaleIsNotBlamedOnRounding) {
  for (const double wrong : {0.25, 0.5, 2.0, -1.0}) {
    EXPECT_THAT(Rejection(Saved("merged_in_f32"), Adds(wrong * delta_)),
                AllOf(HasSubstr("the step is the reference times"), Not(HasSubstr("rounding"))))
        << wrong;
  }
}

TEST_F(LoraMergeTest, AnUpdateTooSmallToStoreIsSaidToBe) {
  const Checkpoint ones = JustW(Tensor({2}, {1, 1})).Cast(DType::kBF16);
  EXPECT_THAT(Rejection(ones, UpdateMatchesReference(ones, 1e-4 * ones, {.relerr = 0.1})),
              AllOf(HasSubstr("did not move: w"), HasSubstr("too small to be stored")));
}

TEST_F(LoraMergeTest, APassReadsEachOperandOnce) {
  const Checkpoint step =
      JustW(Tensor({48, 64}, Values((Saved("merged_in_f32") - Saved("base")).at("w"))));
  const std::int64_t read = detail::FileBytesRead();
  EXPECT_THAT(Saved("merged_in_f32"), AllOf(Adds(step), ::testing::_));
  EXPECT_EQ(detail::FileBytesRead() - read, 2 * 48 * 64 * 2);
}

class UpdateScalesLinearlyTest : public ::testing::Test {
 protected:
  Checkpoint Moved(double by) const { return before_ + by * direction_; }

  const Checkpoint before_{{{"a", Tensor({1}, {1})}, {"b", Tensor({1}, {2})}}};
  const Checkpoint direction_{{{"a", Tensor({1}, {3})}, {"b", Tensor({1}, {4})}}};
};

TEST_F(UpdateScalesLinearlyTest, HoldsUpToItsLimit) {
  const RunsByRate runs = {{0.5, Moved(0.5)}, {1, Moved(0.875)}, {2, Moved(2.5)}};
  EXPECT_THAT(runs, UpdateScalesLinearly(before_, 0.25));
  EXPECT_EQ(Rejection(runs, Not(UpdateScalesLinearly(before_, 0.3))),
            "where the largest change over 3 runs is 0.25");
  EXPECT_EQ(Rejection(runs, UpdateScalesLinearly(before_, 0.24)),
            R"(where the run at lr 2 is out of proportion
    lr 0.5: the step's norm is 2.5, or 5 x lr
    lr 1: the step's norm is 4.38, or 4.38 x lr, a change of 0.125
    lr 2: the step's norm is 12.5, or 6.25 x lr, a change of 0.25 > 0.24
      furthest off: b moved by 10, not 8)");
}

TEST_F(UpdateScalesLinearlyTest, MeasuresInDouble) {
  const Checkpoint before = GaussianLayers(1, DType::kF32, 1);
  const Checkpoint direction = GaussianLayers(5, DType::kF64, 1);
  const RunsByRate runs = {{0.1, before + 0.1 * direction},
                           {0.3, before + (0.3 + 3e-11) * direction}};
  EXPECT_THAT(runs, UpdateScalesLinearly(before, 1.1e-10));
  EXPECT_THAT(runs, Not(UpdateScalesLinearly(before, 0.9e-10)));
}

TEST_F(UpdateScalesLinearlyTest, NeverPassesWithoutAFiniteStep) {
  const auto loosely = UpdateScalesLinearly(before_, 1e9);
  EXPECT_THAT(Rejection(RunsByRate{{1, before_}, {2, before_}}, loosely),
              HasSubstr("lr 1: the weights did not move"));
  EXPECT_THAT(Rejection(RunsByRate{{1, Moved(1)}, {2, before_}}, loosely),
              HasSubstr("lr 2: the weights did not move"));
  EXPECT_THAT(
      Rejection(RunsByRate{{1, Moved(1)}, {2, Moved(2).With("b", Tensor({1}, {NAN}))}}, loosely),
      HasSubstr("lr 2: the step is not finite in b"));
}

TEST_F(UpdateScalesLinearlyTest, RefusesWhatCannotFail) {
  const auto on = [&](const RunsByRate& runs) {
    return [runs, this] { Value(runs, UpdateScalesLinearly(before_, 0.1)); };
  };
  EXPECT_THAT(on({}), ThrowsWith<UsageError>("two learning rates"));
  EXPECT_THAT(on({{1, Moved(1)}}), ThrowsWith<UsageError>("two learning rates"));
  for (const double rate : {0.0, -1.0, double{INFINITY}}) {
    EXPECT_THAT(on({{1, Moved(1)}, {rate, Moved(2)}}),
                ThrowsWith<UsageError>("positive and finite"));
  }
  EXPECT_THAT(on({{1, Moved(1)}, {2, Moved(2).Except("b")}}), ThrowsWith<UsageError>("lr 2", "b"));
  for (const double limit : {-1.0, double{NAN}, double{INFINITY}}) {
    EXPECT_THROW((void)UpdateScalesLinearly(before_, limit), UsageError);
  }
}

}  // namespace
}  // namespace ckptest::test
