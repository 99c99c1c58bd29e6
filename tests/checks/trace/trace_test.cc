// Traces: the first tensor that diverges, in the order of computing. The files are PyTorch's.
#include "ckptest/trace.h"

#include <cmath>
#include <limits>
#include <thread>

#include "ckptest/matchers.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using namespace ::testing;

Checkpoint Golden(const char* file = "golden.pt") {
  return Checkpoint::Open(DataPath("traces") / file);
}
Checkpoint Port(const std::string& name) { return Golden("ports.pt").Under(name + '.'); }

Checkpoint Recorded(const Checkpoint& run) {
  Trace trace;
  for (const std::string& name : run.stored_names()) trace.Record(name, run.at(name));
  return trace.checkpoint();
}

TEST(Trace, CopiesWhatItRecordsAndKeepsTheOrder) {
  std::vector<float> buffer = {1, 2};
  const Tensor reused = Tensor::Borrow(DType::kF32, {2}, std::as_bytes(std::span(buffer)));
  Trace trace;
  trace.Record("z", reused);
  const Checkpoint early = trace.checkpoint();
  Trace copy = trace;
  buffer[0] = 7;
  trace.Record("a", reused);
  EXPECT_THAT(trace.checkpoint().stored_names(), ElementsAre("z", "a"));
  EXPECT_THAT(Values(trace.checkpoint().at("z")), ElementsAre(1, 2));
  EXPECT_THAT(early.names(), ElementsAre("z"));
  EXPECT_THAT(copy.checkpoint().names(), ElementsAre("z"));
  EXPECT_THAT([&] { trace.Record("z", reused); }, ThrowsWith<UsageError>("\"z\" already"));
  EXPECT_THAT(Values(trace.checkpoint().at("z")), ElementsAre(1, 2));
  EXPECT_THROW(Value(Trace().checkpoint(), TraceNear(early, {.relerr = 1})), UsageError);
}

TEST(Trace, RecordsFromSeveralThreads) {
  Trace trace;
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&trace, t] {
      for (int i = 0; i < 50; ++i) trace.Record(std::to_string(50 * t + i), Tensor({}, {1}));
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(trace.checkpoint().stored_names(), SizeIs(200));
}

TEST(TraceNear, ExplainsAFailureFromItsStart) {
  EXPECT_THAT(Golden("golden.npz"), TraceNear(Golden(), {.relerr = 0}));
  EXPECT_EQ(Rejection(Port("no_activation"), TraceNear(Golden(), {.relerr = 1e-5})),
            R"(where layers.5 is the first to diverge, and 7 of 12 tensors fail
    last good: layers.4  relerr 0
    first bad: layers.5  F32[3,8] relerr 0.854 > 1e-05, cos 0.816; most at [2,1]: -1.75 vs -0.0701
      likely cause: a GELU is missing; with it, relerr is 4e-08
    the error jumps most at layers.5, from relerr 0 to 0.854
    after the first bad one, 6 of 6 tensors fail; for example:
      layers.6  relerr 0.75
      layers.7  relerr 0.512
      layers.8  relerr 0.435
      layers.9  relerr 0.451
      layers.11  relerr 0.449)");
}

TEST(TraceNear, SaysWhenNothingLaterFails) {
  const Checkpoint golden = Golden();
  const Checkpoint off = golden.With("layers.10", 2 * golden.at("layers.10"));
  EXPECT_THAT(Rejection(off, TraceNear(golden, {.relerr = 1e-5})),
              HasSubstr("after the first bad one, every tensor passes:"));
}

TEST(TraceNear, GoesByTheSubjectsOrderOnlyIfItIsATrace) {
  const CheckpointMatcher by_name = TraceNear(Golden("golden.safetensors"), {.relerr = 1e-5});
  for (const Checkpoint& subject :
       {Recorded(Port("eps")), Recorded(Port("eps")).Cast(DType::kF64).Except("none")}) {
    EXPECT_THAT(Rejection(subject, by_name),
                AllOf(StartsWith("where layers.7 is"), Not(HasSubstr("by name"))));
  }
  EXPECT_THAT(Rejection(Port("eps"), by_name),
              AllOf(StartsWith("where layers.10 is"), HasSubstr("lists its tensors by name")));
  for (const char* file : {"golden.pt", "golden.npz", "golden"}) {
    EXPECT_THAT(Rejection(Port("eps"), TraceNear(Golden(file), {.relerr = 1e-5})),
                AllOf(StartsWith("where layers.7 is"), HasSubstr("last good: layers.6"),
                      Not(HasSubstr("by name"))));
  }
}

TEST(TraceNear, PointsOutAJumpBelowTheBound) {
  EXPECT_THAT(
      Rejection(Port("two_faults"), TraceNear(Golden(), {.relerr = 5e-3})),
      AllOf(StartsWith("where layers.10 is"),
            ContainsRegex(
                "jumps most at layers.1, from relerr 0 to [0-9.e-]+, which is still within")));
}

TEST(TraceNear, NamesAnotherActivationAndNoneForOtherFaults) {
  EXPECT_THAT(
      Rejection(Port("tanh_gelu"), TraceNear(Golden(), {.relerr = 1e-5})),
      HasSubstr("the activation is GELU's tanh approximation, and the reference's is GELU"));
  EXPECT_THAT(Rejection(Golden(), TraceNear(Port("no_activation"), {.relerr = 1e-5})),
              HasSubstr("a GELU is applied that the reference lacks"));
  EXPECT_THAT(Rejection(Port("eps"), TraceNear(Golden(), {.relerr = 1e-5})),
              Not(ContainsRegex("LU|tanh|sigmoid")));
}

TEST(TraceNear, LeavesOutMasksAndNothingElse) {
  const auto scores = [](double mask, double value) {
    return Checkpoint({{"s", Tensor::From({3}, std::vector{1.0, mask, value})}});
  };
  for (const double mask :
       {-HUGE_VAL, HUGE_VAL, -1e9, -65504.0, double{std::numeric_limits<float>::lowest()}}) {
    const CheckpointMatcher matcher = TraceNear(scores(mask, 2), {.relerr = 1e-3});
    EXPECT_THAT(scores(mask, 2.001), matcher);
    EXPECT_THAT(Rejection(scores(mask, 3), matcher), HasSubstr("at [2]: 3 vs 2"));
    EXPECT_THAT(scores(-mask, 2), Not(matcher));
    EXPECT_THAT(scores(0, 2), Not(matcher));
    EXPECT_THAT(scores(mask, mask), Not(matcher));
  }
  const CheckpointMatcher in_bf16 = TraceNear(scores(-0x1.FEp127, 2), {.relerr = 0.01});
  for (const double mask : {-HUGE_VAL, double{std::numeric_limits<float>::lowest()}}) {
    EXPECT_THAT(scores(mask, 2), in_bf16);
    EXPECT_THAT(scores(mask, 3), Not(in_bf16));
  }
  EXPECT_THAT(scores(-2e35, 2), Not(TraceNear(scores(-1e35, 2), {.relerr = 0.1})));
  EXPECT_THAT(scores(NAN, 2), Not(TraceNear(scores(NAN, 2), {.relerr = 1})));
}

TEST(TraceNear, SpansATensorUnlessToldOtherwise) {
  const Tensor stack = Gaussian({64, 32, 32}, 1);
  const Checkpoint golden({{"x", stack}});
  const Checkpoint port(
      {{"x", JoinRows(1, {1.1 * stack.Slice(0, 0, 1), 1.0 * stack.Slice(0, 1, 64)})}});
  EXPECT_THAT(port, TraceNear(golden, {.relerr = 0.05}));
  EXPECT_THAT(port, Not(TraceNear(golden, {.relerr = 0.05, .over = Over::kMatrix})));
  EXPECT_THAT(Rejection(Port("eps"), TraceNear(Golden(), {.relerr = 1e-5, .over = Over::kAll})),
              StartsWith("where layers.7 is"));
  EXPECT_THAT(Port("eps"), TraceNear(Golden(), [](const std::string&, const Tensor&) {
                return Tolerance{.relerr = 0.5};
              }));
}

TEST(TraceNear, FailsOnNamesAndShapes) {
  const CheckpointMatcher matcher = TraceNear(Golden(), {.relerr = 1e-5});
  EXPECT_THAT(Rejection(Golden().Except("layers.3"), matcher),
              AllOf(HasSubstr("missing: layers.3"), HasSubstr("no tensor diverges")));
  EXPECT_THAT(Rejection(Golden().With("layers.3", Golden().at("layers.3").Transposed()), matcher),
              AllOf(HasSubstr("first bad: layers.3"), HasSubstr("[8,3], not [3,8]"),
                    HasSubstr("transposed")));
  EXPECT_THAT(Port("eps"), InOnePass({AllFinite(), Not(matcher)}));
  EXPECT_THROW((void)TraceNear(Golden(), Tolerance{}), UsageError);
}

}  // namespace
}  // namespace ckptest::test
