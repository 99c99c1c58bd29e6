#include "ckptest/matchers/together.h"

#include <gtest/gtest-spi.h>

#include <cmath>
#include <string>
#include <vector>

#include "ckptest/matchers.h"
#include "io/file.h"
#include "support/file_builders.h"
#include "support/weights.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Value;

class OnePass : public ::testing::Test {
 protected:
  static constexpr std::int64_t kModelBytes = 4 * (300 * 500 + 64) + 2 * 96 * 64;

  Checkpoint Saved(const Checkpoint& weights, const Path& name = "model.safetensors") const {
    return Checkpoint::Open(dir_.Write(name, SafetensorsOf(weights)));
  }

  static std::int64_t BytesReadBy(const std::function<void()>& work) {
    const std::int64_t before = detail::FileBytesRead();
    work();
    return detail::FileBytesRead() - before;
  }

  TempDir dir_;
  const Checkpoint source_{{{"embed.weight", Gaussian({300, 500}, 1)},
                            {"norm.weight", Gaussian({64}, 2)},
                            {"up.weight", Gaussian({96, 64}, 3, DType::kBF16)}}};
  const Lock lock_ = Lock::Of(source_);
};

TEST_F(OnePass, ReadsEachByteOnce) {
  const Checkpoint model = Saved(source_);
  const CheckpointMatcher all =
      InOnePass({IsIntact(), LooksHealthy(), AllFinite(), Not(AllZero()), MatchesLock(lock_),
                 MatchesSchema(lock_), NearLock(lock_, {.relerr = 0.01}), IdenticalTo(source_),
                 CheckpointNear(source_, {.relerr = 0.01}), ChangedFrom(2 * source_)});
  EXPECT_EQ(BytesReadBy([&] { EXPECT_THAT(model, all); }), kModelBytes);
}

TEST_F(OnePass, ReadsOnceWhenItFails) {
  const Checkpoint model = Saved(source_);
  const CheckpointMatcher all = InOnePass({AllFinite(), AllZero(), Not(MatchesLock(lock_))});
  EXPECT_EQ(BytesReadBy([&] { EXPECT_NONFATAL_FAILURE(EXPECT_THAT(model, all), "2 of 3 checks"); }),
            kModelBytes);
}

TEST_F(OnePass, GivesEachTheWordsThatItHasAlone) {
  const Checkpoint model = Saved(source_.With("embed.weight", Gaussian({300, 500}, 7))
                                     .With("norm.weight", Spliced(Gaussian({64}, 2), 5, {NAN})));
  const std::vector<CheckpointMatcher> failing = {
      LooksHealthy(),          AllFinite(),
      MatchesLock(lock_),      NearLock(lock_, {.relerr = 0.01}),
      CastEqualTo(source_),    CheckpointNear(source_, {.relerr = 0.01, .over = Over::kRow}),
      EveryTensor(AllFinite())};
  std::vector<CheckpointMatcher> all = failing;
  all.push_back(IsIntact());
  const std::string together = Rejection(model, InOnePass(all));
  EXPECT_THAT(together, AllOf(HasSubstr("7 of 8 checks"), Not(HasSubstr("intact"))));
  for (const CheckpointMatcher& matcher : failing) {
    EXPECT_THAT(together, HasSubstr(Rejection(model, matcher)));
  }
}

TEST_F(OnePass, LetsAWrapperJudgeAnotherSubject) {
  const EitherMatcher zero = AllZero();
  const auto nulled = [](const Checkpoint& model) { return 0 * model; };
  EXPECT_THAT(source_, InOnePass({Not(zero), ::testing::ResultOf(nulled, zero)}));
  EXPECT_THAT(source_, InOnePass({InOnePass({AllFinite()}), ::testing::AnyOf(zero, AllFinite())}));
}

TEST_F(OnePass, ThrowsIfOneCannotBeJudged) {
  EXPECT_THAT(
      [&] {
        Value(source_, InOnePass({AllZero(), ScalesFinite()}));
      },
      ThrowsWith<UsageError>("no scales"));
  EXPECT_THROW((void)InOnePass({}), UsageError);
}

TEST_F(OnePass, ChecksAZipsCrcsOnTheWay) {
  for (const Path file : {"numpy/stored.npz", "modules/state.pt"}) {
    SCOPED_TRACE(file);
    const Checkpoint model = Checkpoint::Open(DataPath(file));
    const Lock lock = Lock::Of(model);
    const std::int64_t intact = BytesReadBy([&] { EXPECT_THAT(model, IsIntact()); });
    const std::int64_t locked = BytesReadBy([&] { EXPECT_THAT(model, MatchesLock(lock)); });
    EXPECT_LT(BytesReadBy([&] {
                EXPECT_THAT(model, InOnePass({IsIntact(), MatchesLock(lock)}));
              }),
              intact + locked);
  }
}

TEST_F(OnePass, FindsAWrongCrcOnTheWay) {
  std::string content = ReadFile(DataPath("modules/state.pt"));
  const Tensor bias = Checkpoint::Open(DataPath("modules/state.pt")).at("fc.bias");
  content[detail::DataOf(bias).origin.value().offset.value()] ^= 1;
  const Checkpoint damaged = Checkpoint::Open(dir_.Write("damaged.pt", content));
  EXPECT_THAT(Rejection(damaged, InOnePass({AllFinite(), IsIntact()})),
              AllOf(HasSubstr("1 of 2 checks"), HasSubstr("CRC"), HasSubstr("fc.bias")));
}

}  // namespace
}  // namespace ckptest::test
