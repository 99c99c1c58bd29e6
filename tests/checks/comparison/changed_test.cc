// What ChangedFrom does not count as a move.
#include <string>

#include "ckptest/matchers.h"
#include "support/testing.h"
#include "support/weights.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(ChangedFrom, TakesNoTripThroughANarrowerFloatForAMove) {
  const Tensor base = Gaussian({70, 1000}, 1);
  for (const DType through : {DType::kBF16, DType::kF16}) {
    const Tensor trip = base.Cast(through).Cast(DType::kF32);
    const auto says_so = HasSubstr("rounded through " + std::string(Name(through)));
    EXPECT_THAT(Rejection(trip, ChangedFrom(base)), says_so);
    EXPECT_THAT(Rejection(trip.Cast(DType::kF64), ChangedFrom(base)), says_so);
    EXPECT_THAT(Spliced(trip, 69'999, {1}), ChangedFrom(base));
  }
  EXPECT_THAT(base.Cast(DType::kBF16).Cast(DType::kF16), Not(ChangedFrom(base)));
}

TEST(ChangedFrom, CountsAStepThatIsSmallerThanSuchRounding) {
  const Tensor base = Gaussian({1000}, 1);
  EXPECT_THAT((1.00001 * base).Cast(DType::kF32), ChangedFrom(base));
}

TEST(ChangedFrom, NamesAShardThatWasLeftAsItWas) {
  const Checkpoint base({{"a", Gaussian({8}, 1)},
                         {"b", Gaussian({8}, 2)},
                         {"c", Gaussian({8}, 3)},
                         {"d", Gaussian({8}, 4)}});
  const auto saved = [](const TempDir& dir, const Checkpoint& first, const Checkpoint& second) {
    dir.Write("model-00001-of-00002.safetensors", SafetensorsOf(first.Select({"a", "b"})));
    dir.Write("model-00002-of-00002.safetensors", SafetensorsOf(second.Select({"c", "d"})));
    return Checkpoint::Open(dir.path());
  };
  const Checkpoint moved = (2 * base).Cast(DType::kF32);
  const TempDir stale;
  EXPECT_THAT(Rejection(saved(stale, moved, base), ChangedFrom(base)),
              HasSubstr("exactly those of shard model-00002-of-00002.safetensors"));
  const TempDir frozen;
  EXPECT_THAT(Rejection(saved(frozen, moved, moved.With("d", base.at("d"))), ChangedFrom(base)),
              AllOf(HasSubstr("nothing moved"), Not(HasSubstr("shard"))));
}

}  // namespace
}  // namespace ckptest::test
