
#include <cmath>

#include "ckptest/matchers/comparison.h"
#include "ckptest/matchers/values.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Value;

Checkpoint Base() { return Checkpoint::Open(DataPath("core/base.safetensors")); }
Checkpoint Tuned() { return Checkpoint::Open(DataPath("core/tuned.safetensors")); }

Tensor OnesWith(const Shape& shape, std::int64_t first, std::int64_t count, double value) {
  std::int64_t size = 1;
  for (const std::int64_t extent : shape) size *= extent;
  std::vector<float> values(size, 1);
  std::fill_n(values.begin() + first, count, value);
  return Tensor::From(shape, values);
}

TEST(TensorNear, HoldsAtEachBoundAndFailsJustBeyond) {
  const Tensor reference({2}, {4, 0});
  const Tensor actual({2}, {4, 3});
  EXPECT_THAT(actual, TensorNear(reference, {.relerr = 0.75, .cos = 0.8, .max_abs = 3}));
  EXPECT_THAT(actual, Not(TensorNear(reference, {.relerr = 0.7499})));
  EXPECT_THAT(actual, Not(TensorNear(reference, {.cos = 0.8001})));
  EXPECT_THAT(actual, Not(TensorNear(reference, {.relerr = 1, .max_abs = 2.999})));
  EXPECT_THAT(actual, Not(TensorNear(reference, {.relerr = 0.7, .over = Over::kAll})));
  EXPECT_THAT(actual.Reshaped({1, 2}), Not(TensorNear(actual, {.relerr = 1})));
}

TEST(TensorNear, RefusesToleranceThatJudgesNothing) {
  const Tensor t({1}, {1});
  for (const Tolerance& tolerance : std::vector<Tolerance>{{},
                                                           {.over = Over::kRow},
                                                           {.relerr = -1},
                                                           {.relerr = NAN},
                                                           {.relerr = INFINITY},
                                                           {.cos = 1.5},
                                                           {.cos = -1}}) {
    EXPECT_THROW((void)TensorNear(t, tolerance), UsageError);
  }
  EXPECT_THAT([&] { (void)TensorNear(t, 0.999, 0.001); }, ThrowsWith<UsageError>("swapped"));
  const ToleranceFor none = [](const std::string&, const Tensor&) { return Tolerance{}; };
  EXPECT_THAT([&] { Value(Tuned(), Not(CheckpointNear(Base(), none))); },
              ThrowsWith<UsageError>("layers.0.weight", "no bound"));
}

TEST(Spans, AreJudgedOneByOneAcrossChunksAndSegments) {
  // Rows shorter than a chunk, longer than a chunk, and longer than a segment.
  for (const Shape& shape : std::vector<Shape>{{3001, 701}, {23, 100003}, {3, 1100003}}) {
    const Tensor reference = OnesWith(shape, 0, 0, 0);
    for (const std::int64_t row : {std::int64_t{0}, (1 << 20) / shape[1], shape[0] - 1}) {
      const Tensor actual = OnesWith(shape, row * shape[1], shape[1], 1.125);
      EXPECT_THAT(actual, TensorNear(reference, {.relerr = 0.1}));
      EXPECT_THAT(actual, TensorNear(reference, {.relerr = 0.126, .over = Over::kRow}));
      EXPECT_THAT(Rejection(actual, TensorNear(reference, {.relerr = 0.1, .over = Over::kRow})),
                  HasSubstr("rows fails: row " + std::to_string(row) + " has relerr 0.125 > 0.1"));
    }
  }
}

TEST(Spans, AreMatricesByDefaultInAStack) {
  const Shape shape = {2, 200, 32, 32};
  const Tensor reference = OnesWith(shape, 0, 0, 0);
  const Tensor actual = OnesWith(shape, 371 * 1024, 2048, 0);
  EXPECT_THAT(actual, TensorNear(reference, {.relerr = 0.1, .over = Over::kTensor}));
  EXPECT_THAT(Rejection(actual, TensorNear(reference, {.relerr = 0.1})),
              HasSubstr("2 of 400 matrices fail ([1,171], [1,172])"));
  EXPECT_THAT(actual.Reshaped({-1, 16, 64}),
              TensorNear(reference.Reshaped({-1, 16, 64}), {.relerr = 0.1}));
}

TEST(CheckpointNear, PoolsOrChoosesTolerances) {
  EXPECT_THAT(Tuned(), CheckpointNear(Base(), {.relerr = 1.1, .over = Over::kAll}));
  EXPECT_THAT(Tuned(), Not(CheckpointNear(Base(), {.relerr = 1.1})));
  EXPECT_THAT(Rejection(Tuned(), CheckpointNear(Base(), {.relerr = 0.5, .over = Over::kAll})),
              AllOf(HasSubstr("taken as one vector"), HasSubstr("in:\n    layers.")));
  const auto last_gets = [](double relerr) {
    return [=](const std::string& name, const Tensor&) {
      return Tolerance{.relerr = name == "layers.3.weight" ? relerr : 0.05};
    };
  };
  EXPECT_THAT(Tuned(), CheckpointNear(Base(), last_gets(3)));
  EXPECT_THAT(Rejection(Tuned(), CheckpointNear(Base(), last_gets(1))), HasSubstr("1 of 4"));
}

TEST(Relations, AreJudgedStrictly) {
  const Checkpoint cast = Base().Cast(DType::kBF16);
  EXPECT_THAT(Base(), AllOf(IdenticalTo(Base()), CastEqualTo(Base()), Not(ChangedFrom(Base()))));
  EXPECT_THAT(cast, AllOf(Not(IdenticalTo(Base())), CastEqualTo(Base()), Not(ChangedFrom(Base()))));
  EXPECT_THAT(Tuned(), AllOf(Not(CastEqualTo(Base())), ChangedFrom(Base())));
  EXPECT_THAT(Tuned().Except("*.0.*"), Not(ChangedFrom(Base())));
  EXPECT_THAT(Base().Except("*.0.*"), Not(IdenticalTo(Base())));
  EXPECT_THAT(Base(), Not(IdenticalTo(Base().Except("*.0.*"))));
  EXPECT_THAT(Tensor({1}, {NAN}), Not(ChangedFrom(Tensor({1}, {1}))));
  EXPECT_THAT(Tensor({3}, {0, NAN, 3}), Not(ChangedFrom(Tensor({3}, {NAN, 1, 2}))));
  const Tensor overflows({2}, {0.1, 1e5});
  EXPECT_THAT(overflows, Not(ChangedFrom(overflows.Cast(DType::kF16))));
  const Tensor masked({2}, {-INFINITY, 1});
  EXPECT_THAT(masked, ChangedFrom(2 * masked));
  EXPECT_THAT(Rejection(masked, IdenticalTo(2 * masked)), HasSubstr("at [1]: 1 vs 2"));
  EXPECT_THAT(Tensor({1}, {-0.0}), Not(ChangedFrom(Tensor({1}, {0.0}))));
  const Tensor long_ones = OnesWith({200000}, 0, 0, 0);
  EXPECT_THAT(Rejection(OnesWith({200000}, 199999, 1, 2), IdenticalTo(long_ones)),
              HasSubstr("at [199999]: 2 vs 1"));
}

TEST(TensorClose, KeepsTorchsRule) {
  const Tensor reference({3}, {100, 0, INFINITY});
  EXPECT_THAT(Tensor({3}, {101.5, 0.5, INFINITY}),
              TensorClose(reference, {.rtol = 0.01, .atol = 0.5}));
  for (const std::vector<double>& far : std::vector<std::vector<double>>{{101.6, 0, INFINITY},
                                                                         {100, 0.6, INFINITY},
                                                                         {100, 0, -INFINITY},
                                                                         {100, 0, 1e308},
                                                                         {NAN, 0, INFINITY}}) {
    EXPECT_THAT(Tensor({3}, far), Not(TensorClose(reference, {.rtol = 0.01, .atol = 0.5})));
  }
  const Tensor wide = Gaussian({1000}, 1, DType::kF32, 1);
  EXPECT_THAT(wide.Cast(DType::kBF16), TensorClose(wide));
  EXPECT_THAT(wide.Cast(DType::kBF16).Cast(DType::kF32), Not(TensorClose(wide)));
  EXPECT_THROW((void)TensorClose(wide, {.rtol = 0.1}), UsageError);
}

TEST(ValueMatchers, TakeTensorsAndCheckpoints) {
  const Checkpoint spoilt = Base().With("bad", OnesWith({4, 8}, 11, 2, NAN));
  EXPECT_THAT(Base(), AllOf(AllFinite(), Not(AllZero()), EveryTensor(HasShape({33, 65}))));
  EXPECT_THAT(0 * Base(), EveryTensor(AllOf(AllZero(), HasDType(DType::kF64))));
  EXPECT_THAT(spoilt, AllOf(Not(AllFinite()), Not(EveryTensor(AllFinite()))));
  EXPECT_THAT(0 * spoilt.at("bad"), Not(AllZero()));
  EXPECT_THAT(Tensor({1}, {1e-300}), Not(AllZero()));
  EXPECT_THAT(Tensor::From({1}, std::array{1e-44F}), Not(AllZero()));
  EXPECT_THAT(Base(), ::testing::ResultOf([](const Checkpoint& c) { return c - c; }, AllZero()));
}

TEST(Matchers, NeverPassByCheckingNothing) {
  const Checkpoint none{std::map<std::string, Tensor>{}};
  const Checkpoint hollow({{"w", Tensor({0}, {})}});
  EXPECT_THROW(Value(none, Not(AllFinite())), UsageError);
  EXPECT_THROW(Value(none, EveryTensor(::testing::_)), UsageError);
  EXPECT_THROW(Value(none, IdenticalTo(none)), UsageError);
  EXPECT_THROW(Value(hollow, AllZero()), UsageError);
  EXPECT_THROW(Value(hollow, EveryTensor(AllFinite())), UsageError);
  EXPECT_THROW(Value(hollow, CheckpointNear(hollow, {.relerr = 1})), UsageError);
  EXPECT_THAT([] { Value(Base().Under("layers."), Not(IdenticalTo(Base()))); },
              ThrowsWith<UsageError>("no name in common", "\"layers.\""));
}

}  // namespace
}  // namespace ckptest::test
