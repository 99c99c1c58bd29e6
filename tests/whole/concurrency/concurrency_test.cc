// The parallel loop, and the surroundings that matchers run in. CI runs this under TSan too.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <clocale>
#include <locale>
#include <thread>

#include "ckptest/compare.h"
#include "ckptest/lock.h"
#include "ckptest/matchers/comparison.h"
#include "ckptest/matchers/health.h"
#include "ckptest/matchers/lock.h"
#include "ckptest/matchers/values.h"
#include "ckptest/summary.h"
#include "io/parallel.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using ::testing::Value;

// Large enough for several segments, and so for several threads.
class Threaded : public ::testing::Test {
 protected:
  static const Checkpoint& Reference() {
    static const Checkpoint weights =
        Checkpoint::Open(DataPath("core/base.safetensors")).With("big", Gaussian({1100, 2000}, 1));
    return weights;
  }
  static Checkpoint Actual() { return Reference().Cast(DType::kBF16); }
  static bool Verdicts() {
    return Value(Actual(), CheckpointNear(Reference(), {.relerr = 0.01})) &&
           !Value(Actual(), AllZero());
  }

 private:
  ScopedEnv threads_{"CKPTEST_THREADS", "4"};
};
using ThreadedDeathTest = Threaded;

TEST_F(Threaded, ResultsAreTheSameBitsForAnyThreadCount) {
  const auto measure = [](const char* threads) {
    const ScopedEnv setting("CKPTEST_THREADS", threads);
    const Distance pooled = *Compare(Actual(), Reference()).pooled;
    return std::tuple(
        pooled.relerr, pooled.cos, Summarize(Reference().at("big").Transposed()).l2_norm,
        Value(Actual(), LooksHealthy()),
        Rejection(Actual(), NearLock(Lock::Of(Reference()), {.relerr = 1e-4})),
        Rejection(Actual(), CheckpointNear(Reference(), {.relerr = 1e-4, .over = Over::kRow})));
  };
  const auto alone = measure("1");
  EXPECT_EQ(measure("2"), alone);
  EXPECT_EQ(measure("7"), alone);
}

TEST_F(Threaded, ACallbacksExceptionArrivesIntact) {
  struct Mine {
    int code;
  };
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> thrown = false;
  const Tensor mapped = Reference().at("big").Map([&](double x) {
    if (std::this_thread::get_id() != caller && (thrown = true)) throw Mine{7};
    while (!thrown) std::this_thread::yield();
    return x;
  });
  EXPECT_THAT([&] { Summarize(mapped); },
              ::testing::Throws<Mine>(::testing::Field(&Mine::code, 7)));
}

TEST_F(Threaded, TheLoopIsReentrant) {
  std::vector<double> norms(6);
  const Tensor big = Reference().at("big");
  detail::ParallelFor(norms.size(), [&](std::size_t i, int) { norms[i] = Summarize(big).l2_norm; });
  EXPECT_THAT(norms, ::testing::Each(Summarize(big).l2_norm));
}

TEST_F(Threaded, OneMatcherServesSeveralThreads) {
  const CheckpointMatcher near = CheckpointNear(Reference(), {.relerr = 0.01});
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&near, sound = i % 2 == 0] {
      EXPECT_EQ(near.Matches(sound ? Actual() : 2 * Actual()), sound);
    });
  }
}

TEST_F(Threaded, MatchersWorkAfterFork) {
  ASSERT_TRUE(Verdicts());
  const pid_t child = fork();
  if (child == 0) _exit(Verdicts() ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST_F(ThreadedDeathTest, MatchersWorkInside) {
  ASSERT_TRUE(Verdicts());
  EXPECT_EXIT(_exit(Verdicts() ? 3 : 1), ::testing::ExitedWithCode(3), "");
}

TEST_F(Threaded, ABadThreadCountIsRefused) {
  for (const char* setting : {"0", "-2", "many", "2x"}) {
    const ScopedEnv threads("CKPTEST_THREADS", setting);
    EXPECT_THAT([] { Summarize(Reference()); }, ThrowsWith<UsageError>("CKPTEST_THREADS", setting));
  }
}

TEST(Locales, ADecimalCommaChangesNothing) {
  const TempDir dir;
  const auto observe = [&] {
    const Checkpoint base = Checkpoint::Open(DataPath("core/base.safetensors"));
    Lock::Of(base).Write(dir / "lock.json");
    const auto near = CheckpointNear(base, {.relerr = 0.125});
    return std::vector{
        ReadFile(dir / "lock.json"), Rejection(1234.5 * base, near),
        Rejection(1.5 * base, NearLock(Lock::Open(dir / "lock.json"), {.relerr = 0.25})),
        ::testing::DescribeMatcher<const Checkpoint&>(near), ::testing::PrintToString(base)};
  };
  const std::vector<std::string> classic = observe();
  if (std::setlocale(LC_ALL, "de_DE.UTF-8") == nullptr) GTEST_SKIP() << "no de_DE.UTF-8 locale";
  std::locale::global(std::locale("de_DE.UTF-8"));
  const std::vector<std::string> german = observe();
  std::locale::global(std::locale::classic());
  EXPECT_EQ(german, classic);
}

}  // namespace
}  // namespace ckptest::test
