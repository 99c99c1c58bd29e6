// Views that a loop has stacked.
#include <cmath>
#include <filesystem>
#include <random>
#include <vector>

#include "ckptest/ckptest.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

TEST(Chains, ComputeASharedOperandOnce) {
  int calls = 0;
  const Tensor start = Gaussian({8}, 1);
  Tensor w = start.Map([&](double value) { return ++calls, value; });
  for (int turn = 0; turn < 200; ++turn) w = w - 0.1 * w;
  EXPECT_THAT(w, TensorNear(std::pow(0.9, 200) * start, {.relerr = 1e-12}));
  EXPECT_EQ(calls, 8);
}

TEST(Chains, OfAnyShapeGiveTheValuesOfEachStep) {
  for (std::uint32_t seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    std::vector<Tensor> lazy = {Gaussian({5, 5}, seed), Gaussian({5, 5}, seed + 99, DType::kBF16)};
    std::vector<Tensor> eager = lazy;
    for (int turn = 0; turn < 14; ++turn) {
      const std::size_t a = lazy.size() - 1 - random() % 2;
      const std::size_t b = random() % lazy.size();
      const auto step = [&, kind = random() % 7](const std::vector<Tensor>& from) {
        const Tensor steps[] = {from[a] + from[b],
                                from[b] - from[a],
                                0.7 * from[a],
                                -from[a],
                                from[a].Transposed(),
                                from[a].Cast(DType::kF32),
                                from[a].Map([](double value) { return std::tanh(value); })};
        return steps[kind];
      };
      lazy.push_back(step(lazy));
      eager.push_back(step(eager).InMemory());
    }
    EXPECT_THAT(lazy.back(), IdenticalTo(eager.back())) << "seed " << seed;
  }
}

TEST(Chains, ThatWouldNotFitAreRefusedAsTheyAreBuilt) {
  const Tensor step = Gaussian({64, 64}, 1);
  const std::function<Tensor(const Tensor&)> turns[] = {
      [&](const Tensor& w) { return w + step; }, [](const Tensor& w) { return w + w.Transposed(); },
      [](const Tensor& w) { return MatMul(w, w); },
      [](const Tensor& w) { return w.Cast(DType::kF64).Cast(DType::kF32); }};
  for (const auto& turn : turns) {
    EXPECT_THAT(
        [&] {
          Tensor w = step;
          for (int i = 0; i < 100'000; ++i) w = turn(w);
        },
        ThrowsWith<UsageError>("InMemory()"));
  }
}

TEST(Chains, OfCheckpointsAreComputedOrRefused) {
  const Checkpoint start({{"w", Gaussian({8}, 1)}});
  Checkpoint decayed = start;
  for (int turn = 0; turn < 100; ++turn) decayed = decayed - 0.1 * decayed;
  EXPECT_THAT(decayed, CheckpointNear(std::pow(0.9, 100) * start, {.relerr = 1e-12}));
  EXPECT_THAT(
      [&] {
        Checkpoint w = start.MapTensors([](const std::string&, const Tensor& t) { return t; });
        for (int turn = 0; turn < 100; ++turn) w = w - 0.1 * w;
      },
      ThrowsWith<UsageError>("InMemory()"));
}

TEST(InMemory, KeepsTheTypesAndNeedsNoFile) {
  const TempDir dir;
  const Path original = DataPath("gguf/quantised.gguf");
  const Path file = dir.Write("model.gguf", ReadFile(original));
  const Checkpoint kept = Checkpoint::Open(file).InMemory();
  std::filesystem::resize_file(file, 0);
  EXPECT_THAT(kept, IdenticalTo(Checkpoint::Open(original)));
  EXPECT_THAT(kept, ScalesFinite());
}

}  // namespace
}  // namespace ckptest::test
