// The counts, against a slow search through every level.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <tuple>
#include <vector>

#include "checks/fidelity/rounding/misses.h"
#include "checks/fidelity/rounding/tally.h"
#include "ckptest/layout.h"
#include "dtypes/block_grids.h"
#include "dtypes/floats.h"
#include "support/blocks.h"
#include "support/testing.h"
#include "support/weights.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using detail::Levels;
using detail::Misses;

constexpr detail::Margin kStepMargin = {0.01F, 0, 0};

std::vector<float> EveryLevel(const Levels& levels, DType floats = DType::kF4) {
  std::vector<float> all = levels.table;
  if (levels.kind == Levels::Kind::kIntegers) {
    for (float level = levels.lowest; level <= levels.highest; ++level) all.push_back(level);
  }
  for (int code = 0; levels.kind == Levels::Kind::kFloats; ++code) {
    const float level = detail::FloatOfBits(floats, code);
    all.insert(all.end(), {level, -level});
    if (level == levels.highest) break;
  }
  return all;
}

auto CountsOf(const Misses& misses) {
  return std::tuple(misses.misrounded, misses.out_of_order, misses.flattened, misses.first);
}

detail::RoundingTally TallyOf(const Tensor& subject, const Tensor& source) {
  detail::RoundingTally tally;
  detail::RunJobs(1, [&](std::size_t, detail::Jobs& jobs) {
    EXPECT_TRUE(detail::PlanRoundingTally(subject, source, kStepMargin, jobs,
                                          [&](const auto& total) { tally = total; }));
  });
  return tally;
}

// Scales are powers of two and values are short, so that no arithmetic rounds.
void ExpectExactCounts(const Levels& levels, int group, int phase, int count, unsigned seed) {
  SCOPED_TRACE(::testing::Message() << "group " << group << ", seed " << seed);
  std::mt19937 random(seed);
  const std::vector<float> all =
      EveryLevel(levels, levels.highest > 6 ? DType::kF8_E4M3 : DType::kF4);
  const auto nearest_to = [&](float value) {
    return std::ranges::min(all, {}, [value](float level) { return std::abs(level - value); });
  };
  std::vector<float> stored(count + detail::kKernelSlack), source = stored;
  std::vector<float> scales = stored, offsets = stored;
  std::ranges::generate(scales, [&] { return random() % 2 == 0 ? 0.25F : -2.0F; });
  std::ranges::generate(offsets, [&] { return static_cast<float>(random() % 3); });
  const float zero = 3;
  Misses expected;
  std::vector<int> misrounded;
  for (int i = 0; i < count; ++i) {
    const auto scaled = [&, at = (i + phase) / group](float level) {
      return (level - zero) * scales[at] + offsets[at];
    };
    const float value = all[random() % all.size()] + static_cast<float>(random() % 257) / 64 - 2;
    const float nearest = nearest_to(value);
    const float chosen = random() % 16 == 0 ? nearest_to(value * 1.1F + 0.4F) : nearest;
    source[i] = scaled(value);
    stored[i] = scaled(chosen);
    if (std::abs(value - chosen) - std::abs(value - nearest) > 0.02F * levels.step) {
      misrounded.push_back(i);
    }
  }
  for (const int i : misrounded) {
    if (expected.misrounded++ == 0) expected.first = i;
    bool crosses = false;
    for (int j = std::max(0, i - 32); j < std::min(count, i + 32); ++j) {
      crosses |= (i + phase) / group == (j + phase) / group &&
                 (stored[i] - stored[j]) * (source[i] - source[j]) < 0;
    }
    expected.out_of_order += crosses;
  }
  EXPECT_GT(expected.misrounded, 0);
  const detail::Rescaling by = {{&zero, 0}, {scales.data(), 1}, {offsets.data(), 1}, group, phase};
  ForEachSimdTarget([&] {
    const Misses found = FindMisses(levels, kStepMargin, {stored.data(), source.data(), count, by});
    EXPECT_EQ(CountsOf(found), CountsOf(expected));
  });
}

TEST(RoundingTally, CountsWhatASearchFindsOnEveryTarget) {
  unsigned seed = 0;
  for (const Levels& levels :
       {Levels::Integers(0, 15), Levels::Floats(DType::kF4), Levels::Floats(DType::kF8_E4M3),
        Levels::Table(std::vector<float>{3, -8, 0, 0.5, -1})}) {
    for (const auto& [group, phase, count] :
         {std::tuple(32, 0, 640), {16, 0, 592}, {32, 5, 601}, {7, 0, 499}, {200, 150, 555}}) {
      ExpectExactCounts(levels, group, phase, count, ++seed);
    }
  }
}

TEST(RoundingTally, CloseValuesOfAMergeHaveNoOrder) {
  std::vector<float> stored(2 + detail::kKernelSlack), source = stored;
  std::tie(stored[0], stored[1], source[0], source[1]) = std::tuple(8.0F, 9.0F, 8.75F, 8.7F);
  const float none = 0, one = 1;
  const detail::GridRun run = {
      stored.data(), source.data(), 2, {{&none, 0}, {&one, 0}, {&none, 0}, 2, 0}};
  const Levels levels = Levels::Integers(0, 15);
  EXPECT_EQ(FindMisses(levels, kStepMargin, run).out_of_order, 1);
  EXPECT_EQ(FindMisses(levels, {0.01F, 0, 0, 0.01F}, run).out_of_order, 0);
}

// Random bytes reach every code and every field of the scales.
TEST(RoundingTally, EachDecodedValueLiesOnItsTypesGrid) {
  int types = 0;
  for (const DType dtype : QuantisedTypes()) {
    const std::optional<detail::BlockGrid> grid = detail::BlockGridOf(dtype);
    if (!grid) continue;
    ++types;
    const Tensor blocks = RandomBlocks(dtype).Slice(0, 0, 1024);
    const std::vector<double> values = Values(blocks);
    const std::string bytes =
        detail::ReadString(*detail::BytesOf(blocks), 0, detail::BytesOf(blocks)->size());
    std::vector<float> scales(64), offsets(64);
    grid->read(reinterpret_cast<const std::byte*>(bytes.data()),
               1024 / detail::Info(dtype).block_values, scales.data(), offsets.data());
    std::vector<float> levels = EveryLevel(grid->levels);
    if (dtype == DType::kQ8_0) levels.push_back(-128);  // No quantiser writes it.
    for (std::size_t i = 0; i < values.size(); ++i) {
      const float scale = scales[i / grid->group], offset = offsets[i / grid->group];
      const auto gives_it = [&](float level) { return level * scale + offset == values[i]; };
      if (!std::isfinite(scale + offset)) continue;
      ASSERT_TRUE(std::ranges::any_of(levels, gives_it)) << dtype << " at " << i;
    }
  }
  EXPECT_EQ(types, 14);
}

TEST(RoundingTally, FindsOneMissFarIntoATensor) {
  const Tensor source = Gaussian({5, 8192}, 1);
  const Tensor subject = AsQ4_0(source);
  const Tensor on_grid = subject.Cast(DType::kF32).InMemory();
  EXPECT_EQ(TallyOf(subject, on_grid).misses.misrounded, 0);
  const detail::RoundingTally tally = TallyOf(subject, Spliced(on_grid, 39000, {NAN}));
  EXPECT_EQ(CountsOf(tally.misses), CountsOf({1, 0, 0, 39000}));
  EXPECT_EQ(tally.first_stored, Values(on_grid)[39000]);
}

// Their own values are on their grids, and the same a little larger are not.
TEST(RoundingTally, KnowsTheGridOfEachScheme) {
  for (const char* scheme :
       {"bnb-fp4-nested", "bnb-int8", "bnb-nf4", "comfy-e5m2", "compressed-int5", "compressed-int8",
        "compressed-old-int3", "fp8-blocks", "fp8-experts", "mlx-3", "mlx-4-experts", "mlx-mxfp8",
        "modelopt-nvfp4"}) {
    SCOPED_TRACE(scheme);
    const Checkpoint model = Dequantized(Checkpoint::Open(DataPath("schemes") / scheme));
    const std::string name = model.names().back();
    const Tensor values =
        Checkpoint::Open(DataPath("schemes/expected") / (scheme + std::string(".safetensors")))
            .at(name);
    EXPECT_EQ(TallyOf(model.at(name), values).misses.misrounded, 0);
    EXPECT_GT(TallyOf(model.at(name), 1.4 * values).misses.misrounded, values.size() / 8);
  }
}

}  // namespace
}  // namespace ckptest::test
