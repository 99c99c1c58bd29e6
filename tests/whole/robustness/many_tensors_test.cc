// What only a model with many small tensors goes through.
#include <algorithm>
#include <map>

#include <random>
#include <sstream>
#include <tuple>

#include "ckptest/compare.h"
#include "ckptest/matchers.h"
#include "support/file_builders.h"

namespace ckptest::test {
namespace {

using ::testing::HasSubstr;

// Of sizes on both sides of what is read together, and few of them whole cache lines.
Checkpoint SmallTensors(std::uint64_t seed, DType dtype) {
  std::map<std::string, Tensor> tensors;
  for (std::int64_t i = 0; i < 400; ++i) {
    const Shape shape = {i % 50 == 0 ? 500 + i / 4 : i % 7, i % 3 == 0 ? 32 : 1 + i % 61};
    tensors.emplace(detail::Cat("layers.", i, ".w"),
                    Gaussian(shape, i % 5 == 0 ? i : seed + i, dtype));
  }
  return Checkpoint(tensors);
}

Checkpoint Stored(const Checkpoint& checkpoint, const Path& path) {
  WriteSafetensors(checkpoint, path);
  return Checkpoint::Open(path);
}

auto FiguresOfOne(const TensorDiff& diff) {
  const Distance distance = diff.distance.value_or(Distance());
  return std::tuple(diff.name, diff.relation, distance.relerr, distance.cos, distance.max_abs);
}

TEST(ManyTensors, GiveTheSameFiguresFromFilesAsFromMemory) {
  const TempDir dir;
  const Checkpoint actual = SmallTensors(1000, DType::kBF16).Except("layers.1?.w");
  const Checkpoint reference = SmallTensors(2000, DType::kF32);
  const Comparison expected = Compare(actual, reference);
  const Checkpoint ours = Stored(actual, dir / "a.safetensors");
  const Checkpoint theirs = Stored(reference, dir / "r.safetensors");
  for (const char* count : {"1", "5"}) {
    const ScopedEnv threads("CKPTEST_THREADS", count);
    const Comparison got = Compare(ours, theirs);
    for (const TensorDiff& diff : expected.tensors)
      EXPECT_EQ(FiguresOfOne(got.at(diff.name)), FiguresOfOne(diff));
  }
}

TEST(ManyTensors, HideNoChangedValue) {
  const TempDir dir;
  const Checkpoint reference = Stored(SmallTensors(1, DType::kF32), dir / "r.safetensors");
  for (const std::string name : {"layers.1.w", "layers.200.w", "layers.398.w", "layers.99.w"}) {
    const Tensor tensor = reference.at(name);
    std::vector<double> values = Values(tensor);
    values.back() += 1;
    const Checkpoint actual =
        Stored(reference.With(name, Tensor(tensor.shape(), values).Cast(DType::kF32)), dir / name);
    EXPECT_THAT(Rejection(actual, CheckpointNear(reference, {.relerr = 1e-3})), HasSubstr(name));
    EXPECT_THAT(Rejection(actual, CastEqualTo(reference)), HasSubstr(name));
    EXPECT_THAT(actual.Except(name), IdenticalTo(reference.Except(name)));
  }
}

TEST(ManyTensors, InAFileThatIsCutGiveAnErrorThatNamesIt) {
  const TempDir dir;
  const Checkpoint stored = Stored(SmallTensors(1, DType::kF32).Except("*0.w"), dir / "cut");
  CutFile(dir / "cut", 1000);
  EXPECT_THAT([&] { Compare(stored, stored); }, ThrowsWith<IoError>("cut: "));
}

TEST(ManyTensors, AreFoundInAComparisonEvenAfterItIsReordered) {
  Comparison comparison = Compare(SmallTensors(1, DType::kF32), SmallTensors(2, DType::kF32));
  for (int round = 0; round < 2; ++round) {
    for (const TensorDiff& diff : comparison.tensors)
      EXPECT_EQ(FiguresOfOne(comparison.at(diff.name)), FiguresOfOne(diff));
    std::ranges::reverse(comparison.tensors);
    const std::string gone = comparison.tensors.back().name;
    comparison.tensors.pop_back();
    EXPECT_THROW(comparison.at(gone), UsageError);
  }
}

TEST(ManyTensors, CanBeEditedOneByOneAndEachStepStaysAsItWas) {
  struct Step {
    Checkpoint checkpoint;
    std::map<std::string, double> values;
    std::vector<std::string> order;
  };
  std::vector<Step> steps = {{Checkpoint({{"m", Tensor({1}, {0})}}), {{"m", 0}}, {"m"}}};
  std::mt19937 random(1);
  for (int i = 1; i < 300; ++i) {
    Step step = random() % 20 == 0 ? steps[random() % steps.size()] : steps.back();
    const std::string name = std::to_string(random() % 60);
    if (step.values.insert_or_assign(name, i).second) step.order.push_back(name);
    step.checkpoint = step.checkpoint.With(name, Tensor({1}, {step.values[name]}));
    steps.push_back(std::move(step));
  }
  for (const Step& step : steps) {
    for (const auto& [name, value] : step.values)
      ASSERT_EQ(Values(step.checkpoint.at(name)), std::vector{value});
    ASSERT_EQ(step.checkpoint.stored_names(), step.order);
    ASSERT_TRUE(std::ranges::is_sorted(step.checkpoint.names()));
  }
}

TEST(ManyTensors, NeverMakeALineLongerThanAScreen) {
  std::map<std::string, Tensor> ones;
  std::map<std::string, Tensor> twos;
  for (int i = 0; i < 4000; ++i) {
    const std::string word = {char('a' + i % 26), char('a' + i / 26 % 26), char('a' + i / 676)};
    for (const std::string& name : {"m." + word + ".w", detail::Cat("layers.", i * 3, ".w")}) {
      ones.emplace(name, Tensor({1}, {1}));
      twos.emplace(name, Tensor({1}, {2}));
    }
  }
  const Checkpoint reference(ones);
  for (const Checkpoint& actual : {Checkpoint(twos), reference.Select("m.aaa.w")}) {
    std::istringstream message(Rejection(actual, IdenticalTo(reference)));
    for (std::string line; std::getline(message, line);) EXPECT_LT(line.size(), 1000U) << line;
  }
}

}  // namespace
}  // namespace ckptest::test
