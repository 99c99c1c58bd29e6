#include <atomic>

#include "ckptest/compare.h"
#include "ckptest/lock.h"
#include "ckptest/summary.h"
#include "support/testing.h"
#include "tensor/name_views.h"

namespace ckptest::test {
namespace {

using ::testing::ElementsAre;

Checkpoint SmallModel() {
  return Checkpoint({{"model.fc.weight", Tensor({2}, {1, 2})},
                     {"model.fc.bias", Tensor({1}, {3})},
                     {"head.weight", Tensor({2}, {4, 5})},
                     {"step", Tensor::From({}, std::array{7})}});
}

TEST(Checkpoints, SelectAndRename) {
  const Checkpoint model = SmallModel();
  EXPECT_THAT(model.Under("model.").names(), ElementsAre("fc.bias", "fc.weight"));
  EXPECT_THAT(model.Select("*weight").names(), ElementsAre("head.weight", "model.fc.weight"));
  EXPECT_THAT(model.Except({"model.*", "s??p"}).names(), ElementsAre("head.weight"));
  EXPECT_THAT(model.StripPrefixes({"model.fc.b", "model."}).names(),
              ElementsAre("fc.weight", "head.weight", "ias", "step"));
  EXPECT_THAT(model.SharedWith(model.Select("step")).names(), ElementsAre("step"));
  EXPECT_EQ(model.With("step", Tensor({}, {8})).at("step").item(), 8);
  EXPECT_EQ(model.With("a", Tensor({}, {8})).names().size(), 5U);
  EXPECT_EQ(model.Cast(DType::kBF16).at("head.weight").dtype(), DType::kBF16);
  EXPECT_EQ(model.Cast(DType::kBF16).at("step").dtype(), DType::kI32);
}

TEST(Checkpoints, SuggestTheNearestNames) {
  const Checkpoint model = SmallModel();
  EXPECT_THAT([&] { model.at("model.fc.wieght"); },
              ThrowsWith<UsageError>("nearest names are model.fc.weight,"));
  EXPECT_THAT([&] { model.Under("haed."); }, ThrowsWith<UsageError>("names are head.weight"));
  EXPECT_THAT(
      [&] {
        model.Select({"step", "*.bais"});
      },
      ThrowsWith<UsageError>("\"*.bais\"", "names are model.fc.bias"));
}

TEST(Checkpoints, RefuseEmptyViewsAndClashes) {
  const Checkpoint model = SmallModel();
  EXPECT_THROW(model.Except("*"), UsageError);
  EXPECT_THAT([&] { model.SharedWith(model.Under("model.")); },
              ThrowsWith<UsageError>("StripPrefixes({\"model.\"})"));
  EXPECT_THAT(
      [&] {
        model.StripPrefixes({"model.fc.", "head."});
      },
      ThrowsWith<UsageError>("\"head.weight\" and \"model.fc.weight\" both become"));
  EXPECT_THROW(model.With("empty", Tensor()), UsageError);
  EXPECT_THROW(Checkpoint().names(), UsageError);
}

TEST(Globs, MatchWholeNames) {
  EXPECT_TRUE(detail::GlobMatches("*a*b", "xaabab"));
  EXPECT_TRUE(detail::GlobMatches("w[0].?", "w[0].层"));
  EXPECT_FALSE(detail::GlobMatches("*a*b", "xaabax"));
  EXPECT_FALSE(detail::GlobMatches("a", "ab"));
  EXPECT_FALSE(detail::GlobMatches("a?", "a"));
}

TEST(Arithmetic, IsInDoubleAndListsWhatDiffers) {
  const Checkpoint model = SmallModel();
  const Checkpoint result = (model + 1e-12 * model - model).Map([](double x) { return 1e12 * x; });
  EXPECT_NEAR(result.at("step").item(), 7, 1e-3);
  EXPECT_THAT([&] { model - model.Except("step"); }, ThrowsWith<UsageError>("missing: step"));
  EXPECT_THAT([&] { model + model.With("step", Tensor({1}, {7})); },
              ThrowsWith<UsageError>("step  I32[] in the left side, and F64[1]"));
}

TEST(MapTensors, IsLazyAndHoldsOneResultAtATime) {
  const auto token = std::make_shared<int>();
  std::int64_t most_alive = 0;
  int calls = 0;
  const Checkpoint mapped = SmallModel().MapTensors([&](const std::string&, const Tensor& tensor) {
    ++calls;
    most_alive = std::max<std::int64_t>(most_alive, token.use_count());
    return Tensor({}, {Summarize(tensor).max}).Map([token](double x) { return x; });
  });
  const Checkpoint doubled = (mapped + mapped.Map([](double) { return 0; })).Select("*");
  EXPECT_EQ(calls, 0);
  EXPECT_EQ(Summarize(mapped).max, 7);
  EXPECT_EQ(calls, 4);
  EXPECT_EQ(most_alive, 1);
  EXPECT_EQ(doubled.at("head.weight").item(), 5);
  EXPECT_THAT([&] { Summarize(mapped - SmallModel()); }, ThrowsWith<UsageError>("head.weight"));
}

TEST(CheckpointViews, TakeVectorsOfGlobsAndLeaveOutWhatIsShared) {
  using ::testing::ElementsAre;
  const Tensor one({}, {1});
  const Checkpoint all({{"a.w", one}, {"b.w", one}, {"c.w", one}});
  const std::vector<std::string> globs = {"a.*", "c.*"};
  EXPECT_THAT(all.Select(globs).names(), ElementsAre("a.w", "c.w"));
  EXPECT_THAT(all.Select({"a.*", "b.*"}).names(), ElementsAre("a.w", "b.w"));
  EXPECT_THAT(all.Except(globs).names(), ElementsAre("b.w"));
  EXPECT_THAT(all.NotIn(all.Select(globs)).names(), ElementsAre("b.w"));
  EXPECT_THAT(Lock::Of(all).Select(globs).Except(std::vector<std::string>{"a.*"}).names(),
              ElementsAre("c.w"));
  EXPECT_THROW(all.Select(std::vector<std::string>()), UsageError);
  EXPECT_THAT([&] { all.NotIn(all); }, ThrowsWith<UsageError>("NotIn leaves none"));
}

TEST(TensorRead, RoundsIntoFloats) {
  const Tensor wide = Gaussian({40'000}, 1, DType::kF64);
  std::vector<float> floats(39'000);
  wide.Read(7, floats);
  EXPECT_EQ(Values(Tensor::From({39'000}, floats)),
            Values(wide.Slice(0, 7, 39'007).Cast(DType::kF32)));
  EXPECT_THAT([&] { wide.Read(1001, floats); },
              ThrowsWith<UsageError>("39,000 values from position 1001"));
}

}  // namespace
}  // namespace ckptest::test
