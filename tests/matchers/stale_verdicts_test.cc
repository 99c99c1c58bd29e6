// A verdict depends on the subject as it is now, and on nothing else in the process.
#include <gtest/gtest-spi.h>

#include <cfenv>
#include <cmath>
#include <filesystem>
#include <span>
#include <vector>

#include "ckptest/ckptest.h"
#include "io/file.h"
#include "support/testing.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::Not;
using ::testing::Value;

Checkpoint OpenCore(const Path& name) { return Checkpoint::Open(DataPath("core" / name)); }

TEST(FailingAssertions, ReadTheDataOnce) {
  const Checkpoint tuned = OpenCore("tuned.safetensors").Select({"*.1.*", "*.2.*"});
  const Checkpoint base = OpenCore("base.safetensors").SharedWith(tuned);
  constexpr double kTuned = 2 * 33 * 65 * 2;
  constexpr double kBase = 2 * kTuned;
  const auto bytes_read_by = [&](const auto& matcher) {
    const std::int64_t before = detail::FileBytesRead();
    EXPECT_NONFATAL_FAILURE(EXPECT_THAT(tuned, matcher), "");
    return static_cast<double>(detail::FileBytesRead() - before);
  };
  EXPECT_EQ(bytes_read_by(Not(AllFinite())), kTuned);
  EXPECT_EQ(bytes_read_by(AllOf(AllFinite(), AllZero())), 2 * kTuned);
  EXPECT_EQ(bytes_read_by(EveryTensor(AllZero())), kTuned);
  // Diagnosis may take a few samples more.
  EXPECT_NEAR(bytes_read_by(CheckpointNear(base, {.relerr = 1e-6})) / (kTuned + kBase), 1.1, 0.15);
}

TEST(StoredMatchers, NeverGiveAStaleVerdict) {
  const EitherMatcher all_finite = AllFinite();
  for (const double value : {1.0, std::nan(""), 2.0}) {
    EXPECT_EQ(Value(Tensor({1}, {value}), all_finite), std::isfinite(value));
  }
  double bound = 3;
  const Checkpoint tuned = OpenCore("tuned.safetensors");
  const auto near = CheckpointNear(OpenCore("base.safetensors"),
                                   [&](auto&, auto&) { return Tolerance{.relerr = bound}; });
  EXPECT_TRUE(near.Matches(tuned));
  bound = 0.1;
  EXPECT_FALSE(near.Matches(tuned));

  std::vector<float> memory = {1};
  const Tensor borrowed = Tensor::Borrow(DType::kF32, {1}, std::as_bytes(std::span(memory)));
  EXPECT_THAT(borrowed, all_finite);
  memory[0] = NAN;
  EXPECT_THAT(borrowed, Not(all_finite));

  const TempDir dir;
  const Path file = dir.Write("m.safetensors", ReadFile(DataPath("core/base.safetensors")));
  const Checkpoint opened = Checkpoint::Open(file);
  EXPECT_THAT(opened, all_finite);
  std::filesystem::resize_file(file, 1000);
  EXPECT_THAT([&] { Value(opened, all_finite); },
              ThrowsWith<ArtifactError>("m.safetensors", "truncated"));
}

TEST(StoredMatchers, InsideAllOfMeasureEachAssertionAnew) {
  std::vector<float> memory = {1};
  const Tensor borrowed = Tensor::Borrow(DType::kF32, {1}, std::as_bytes(std::span(memory)));
  const TensorMatcher both = AllOf(HasShape({1}), AllFinite());
  for (int turn = 0; turn < 3; ++turn) {
    memory[0] = 1;
    EXPECT_THAT(borrowed, both);
    memory[0] = NAN;
    EXPECT_NONFATAL_FAILURE(EXPECT_THAT(borrowed, both), "NaN");
  }
}

TEST(StoredMatchers, ForgetAPassThatWasPartOfAFailure) {
  std::vector<float> memory = {1};
  const Tensor borrowed = Tensor::Borrow(DType::kF32, {1}, std::as_bytes(std::span(memory)));
  const TensorMatcher finite = AllFinite();
  // GoogleTest's second run never reaches `finite` here, though it describes it.
  EXPECT_THAT(borrowed, finite);
  EXPECT_NONFATAL_FAILURE(EXPECT_THAT(borrowed, AllOf(HasShape({2}), finite)), "shape");
  memory[0] = NAN;
  EXPECT_FALSE(Value(borrowed, finite));
}

TEST(MatchesSchema, NoticesThatItsFileWasReplaced) {
  const TempDir dir;
  const Path file = dir.Write("m.safetensors", ReadFile(DataPath("core/base.safetensors")));
  const Checkpoint opened = Checkpoint::Open(file);
  const Lock lock = Lock::Of(opened);
  std::filesystem::rename(dir.Write("new", ReadFile(DataPath("core/views.safetensors"))), file);
  EXPECT_THAT([&] { Value(opened, MatchesSchema(lock)); },
              ThrowsWith<ArtifactError>("m.safetensors"));
}

TEST(RoundingMode, ChangesNoFigure) {
  const Checkpoint model({{"w", Gaussian({999}, 1)}});
  const double norm = Summarize(model).l2_norm;
  const Lock lock = Lock::Of(model.Cast(DType::kBF16));
  std::fesetround(FE_UPWARD);
  EXPECT_EQ(Summarize(model).l2_norm, norm);
  EXPECT_THAT(model.Cast(DType::kBF16), MatchesLock(lock));
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

#ifdef __SSE__
TEST(FlushToZero, ChangesNoVerdict) {
  constexpr unsigned kAsWithFastMath = 0x8040;
  const Checkpoint tiny({{"w", Tensor::From({64}, std::vector<float>(64, 1e-41F))}});
  const Checkpoint zero = 0 * tiny;
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | kAsWithFastMath);
  EXPECT_THAT(tiny, AllOf(Not(AllZero()), Not(CheckpointNear(zero, {.max_abs = 0})),
                          ChangedFrom(zero), Not(NearLock(Lock::Of(zero), {.relerr = 0.1}))));
  EXPECT_EQ(Summarize(tiny).zeros, 0);
  EXPECT_GT(tiny.at("w").Slice(0, 0, 1).item(), 0);
  EXPECT_EQ(_mm_getcsr() & kAsWithFastMath, kAsWithFastMath);
  _mm_setcsr(mode);
}
#endif

}  // namespace
}  // namespace ckptest::test
