#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ckptest/matchers/lock.h"
#include "io/file.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf, ::testing::HasSubstr, ::testing::Not;

class LockMatchers : public ::testing::Test {
 protected:
  static Tensor Changed(const Tensor& tensor, std::size_t at, double value) {
    std::vector<double> values = Values(tensor);
    values[at] = value;
    return Tensor(tensor.shape(), values).Cast(tensor.dtype());
  }

  static std::string Described(const CheckpointMatcher& matcher, bool negation = false) {
    return ::testing::DescribeMatcher<const Checkpoint&>(matcher, negation);
  }

  const Tensor q = Gaussian({64, 64}, 1);
  const Tensor k = Gaussian({64, 64}, 2);
  const Tensor up = Gaussian({96, 64}, 3);
  const Checkpoint model = Checkpoint({{"k", k}, {"q", q}, {"up", up}});
  const Lock lock = Lock::Of(model);
};

TEST_F(LockMatchers, DescribeThemselves) {
  EXPECT_EQ(Described(MatchesLock(lock)),
            "has the names, dtypes, shapes and bytes in a lock of 3 tensors");
  EXPECT_EQ(Described(MatchesSchema(lock), true),
            "differs from the names and shapes in a lock of 3 tensors");
  EXPECT_EQ(Described(NearLock(lock, {.relerr = 0.1, .cos = 0.99})),
            "is near a lock of 3 tensors (each tensor: estimated relerr <= 0.1, cos >= 0.99)");
}

TEST_F(LockMatchers, MatchesLockPinsEveryBitAndTheDtype) {
  EXPECT_THAT(model, MatchesLock(lock));
  const Tensor nudged = Changed(q, 5, std::nextafter(static_cast<float>(Values(q)[5]), 1.0F));
  EXPECT_EQ(Rejection(model.With("q", nudged).With("k", k.Cast(DType::kF64)), MatchesLock(lock)),
            "where 2 of 3 tensors fail"
            "\n    k  F64[64,64], locked as F32: estimated relerr below 1e-06"
            "\n    q  F32[64,64] has other bytes: estimated relerr below 1e-06");
  EXPECT_THAT(model.With("up", up.Reshaped({64, 96})), Not(MatchesLock(lock)));
}

TEST_F(LockMatchers, MatchesLockPinsNonFiniteValues) {
  const Checkpoint masked = model.With("q", Changed(q, 0, -INFINITY));
  EXPECT_THAT(masked, MatchesLock(Lock::Of(masked)));
  EXPECT_THAT(Rejection(masked, MatchesLock(lock)),
              HasSubstr("1 non-finite value, and none when it was locked"));
  EXPECT_THAT(masked, Not(NearLock(Lock::Of(masked), {.relerr = 1})));
  EXPECT_THAT(model, Not(NearLock(Lock::Of(masked), {.cos = 0.5})));
}

TEST_F(LockMatchers, MatchesSchemaJudgesNamesAndShapes) {
  EXPECT_THAT((2 * model).Cast(DType::kBF16), MatchesSchema(lock));
  EXPECT_EQ(
      Rejection(model.Except("k").With("v", k).With("up", up.Transposed()), MatchesSchema(lock)),
      "where 3 of 4 tensors fail"
      "\n    missing: k"
      "\n    unexpected: v"
      "\n    up  has shape [64,96], locked as [96,64]");
}

TEST_F(LockMatchers, MatchesSchemaReadsNothing) {
  const Checkpoint stored = Checkpoint::Open(DataPath("locks/weights.safetensors"));
  const Lock whole = Lock::Open(DataPath("locks/v1.lock.json"));
  const std::int64_t before = detail::FileBytesRead();
  EXPECT_THAT(stored, MatchesSchema(whole.SharedWith(stored)));
  EXPECT_THAT(stored, Not(MatchesSchema(whole)));
  EXPECT_EQ(detail::FileBytesRead(), before);
}

TEST_F(LockMatchers, AllRejectAMissingOrUnexpectedName) {
  for (const auto& matcher :
       {MatchesLock(lock), MatchesSchema(lock), NearLock(lock, {.relerr = 1})}) {
    EXPECT_THAT(Rejection(model.Except("k"), matcher), HasSubstr("missing: k"));
    EXPECT_THAT(Rejection(model.With("v", k), matcher), HasSubstr("unexpected: v"));
    EXPECT_THROW(matcher.Matches(Checkpoint(std::map<std::string, Tensor>())), UsageError);
  }
}

TEST_F(LockMatchers, NoSharedNameThrowsUnlessOnlyNamesAreJudged) {
  const Checkpoint wrapped =
      model.Renamed([](const std::string& name) { return "module." + name; });
  EXPECT_THAT(Rejection(wrapped, MatchesSchema(lock)), HasSubstr("module."));
  for (const auto& matcher : {MatchesLock(lock), NearLock(lock, {.relerr = 1})}) {
    EXPECT_THAT([&] { matcher.Matches(wrapped); },
                ThrowsWith<UsageError>("no name in common", "\"module.\""));
  }
}

TEST_F(LockMatchers, NearLockHoldsEachBound) {
  const Checkpoint noisy = model.With("q", q + 0.1 * Gaussian({64, 64}, 9));
  EXPECT_THAT(noisy, NearLock(lock, {.relerr = 0.115, .cos = 0.993}));
  EXPECT_THAT(Rejection(noisy, NearLock(lock, {.relerr = 0.085})),
              AllOf(HasSubstr("1 of 3"), HasSubstr("estimated relerr"), HasSubstr("> 0.085"),
                    Not(HasSubstr("likely cause"))));
  EXPECT_THAT(Rejection(noisy, NearLock(lock, {.cos = 0.997})), HasSubstr("< 0.997"));
  EXPECT_THAT(3 * model, NearLock(lock, {.cos = 0.999999}));
  EXPECT_THAT(Rejection(noisy, Not(NearLock(lock, {.relerr = 1}))),
              HasSubstr("the furthest of 3 tensors, q, has estimated relerr"));
}

TEST_F(LockMatchers, NearLockTakesAToleranceForEachTensor) {
  const CheckpointMatcher matcher = NearLock(lock, [](const std::string&, const Tensor& actual) {
    return Tolerance{.relerr = actual.dtype() == DType::kBF16 ? 0.01 : 1e-5};
  });
  EXPECT_THAT(model.With("q", q.Cast(DType::kBF16)), matcher);
  EXPECT_THAT(model.With("q", q.Cast(DType::kF16)), Not(matcher));
}

TEST_F(LockMatchers, NearLockPoolsTensors) {
  const Checkpoint noisy = model.With("q", q + 0.1 * Gaussian({64, 64}, 9));  // 0.053 of the whole.
  EXPECT_THAT(noisy, NearLock(lock, {.relerr = 0.065, .over = Over::kAll}));
  EXPECT_THAT(Rejection(noisy, NearLock(lock, {.relerr = 0.045, .over = Over::kAll})),
              AllOf(HasSubstr("3 tensors taken as one: estimated relerr"), HasSubstr("q  F64")));
}

TEST_F(LockMatchers, NearLockRefusesWhatItCannotEstimate) {
  EXPECT_THAT([&] { (void)NearLock(lock, {.relerr = 1, .max_abs = 1}); },
              ThrowsWith<UsageError>("cannot estimate max_abs"));
  for (const Over over : {Over::kRow, Over::kMatrix}) {
    const Tolerance tolerance = {.relerr = 1, .over = over};
    EXPECT_THROW((void)NearLock(lock, tolerance), UsageError);
    EXPECT_THAT([&] { NearLock(lock, [&](auto&&...) { return tolerance; }).Matches(model); },
                ThrowsWith<UsageError>("spans a whole tensor"));
  }
  EXPECT_THROW((void)NearLock(lock, Tolerance{}), UsageError);
  EXPECT_THROW((void)NearLock(lock, ToleranceFor{}), UsageError);
  EXPECT_THROW((void)MatchesLock(Lock()), UsageError);

  const Checkpoint hollow({{"empty", Tensor({0}, {})}});
  EXPECT_THROW(NearLock(Lock::Of(hollow), {.relerr = 1}).Matches(hollow), UsageError);
}

TEST_F(LockMatchers, ABoundFinerThanTheSketchNeedsTheDigest) {
  const CheckpointMatcher exact = NearLock(lock, {.relerr = 0});
  EXPECT_THAT(model, exact);
  EXPECT_THAT(model.Cast(DType::kF64), exact);
  EXPECT_THAT((1 + 1e-12) * model, Not(exact));

  const Checkpoint before({{"w", Tensor({2}, {1, 1})}});
  const Checkpoint after({{"w", Tensor({2}, {1, 1 + 1e-12})}});
  EXPECT_THAT(after, NearLock(Lock::Of(before), {.relerr = 1e-6}));
  EXPECT_THAT([&] { NearLock(Lock::Of(before), {.relerr = 1e-15}).Matches(after); },
              ThrowsWith<UsageError>("cannot judge relerr <= 1e-15 for \"w\""));
}

TEST_F(LockMatchers, NameTheCausesThatASketchConfirms) {
  const auto cause = [&](const std::string& name, const Tensor& tensor) {
    return Rejection(model.With(name, tensor), NearLock(lock, {.relerr = 0.01}));
  };
  EXPECT_THAT(cause("q", q.Transposed()), HasSubstr("likely cause: transposed"));
  EXPECT_THAT(cause("up", up.Transposed()), HasSubstr("likely cause: transposed"));
  EXPECT_THAT(cause("q", k.Cast(DType::kF16)), HasSubstr("holds what was locked as k"));
  EXPECT_THAT(cause("q", -448 * q), HasSubstr("likely cause: scaled by -448"));
  EXPECT_THAT(cause("q", Gaussian({64, 64}, 9)), Not(HasSubstr("likely cause")));
  EXPECT_EQ(cause("q", 0 * q),
            "where 1 of 3 tensors fails"
            "\n    q  F64[64,64]: estimated relerr 1 > 0.01, cos 0"
            "\n      likely cause: every value is zero");
}

TEST_F(LockMatchers, NameTheCauseThatLeavesTheLeastError) {
  const Checkpoint twins({{"a", q}, {"b", 2 * q + 0.2 * k}});
  const auto cause = [&](const Tensor& tensor) {
    return Rejection(twins.With("a", tensor), MatchesLock(Lock::Of(twins)));
  };
  EXPECT_THAT(cause(2 * q), HasSubstr("likely cause: scaled by 2;"));
  EXPECT_THAT(cause(twins.at("b")), HasSubstr("likely cause: it holds what was locked as b"));
  EXPECT_THAT(cause(3 * q + 0.9 * up.Slice(0, 0, 64)), HasSubstr("likely cause: scaled by 3"));
  EXPECT_THAT(cause(0.97 * q + 0.008 * k), Not(HasSubstr("likely cause"))) << "weight decay";
}

TEST_F(LockMatchers, InventNoCauseAmongTinyTensors) {
  for (const Shape& shape : {Shape{}, {1, 1}, {1, 2}, {3, 1}, {2, 2}, {2, 3}, {3, 3}}) {
    std::map<std::string, Tensor> tensors;
    for (int i = 0; i < 100; ++i) tensors[std::to_string(i)] = Gaussian(shape, i);
    const Checkpoint tiny(tensors);
    const Lock locked = Lock::Of(tiny);
    for (std::uint64_t seed = 100; seed < 110; ++seed) {
      EXPECT_THAT(Rejection(tiny.With("7", Gaussian(shape, seed)), MatchesLock(locked)),
                  Not(HasSubstr("likely cause")));
    }
    const bool can_tell = tiny.at("8").size() >= 4;
    EXPECT_THAT(
        Rejection(tiny.With("7", tiny.at("8")), MatchesLock(locked)),
        ::testing::Conditional(can_tell, HasSubstr("locked as 8"), Not(HasSubstr("it holds"))));
  }
  const auto copied = [](const Tensor& first, const Tensor& second) {
    return Rejection(Checkpoint({{"a", second}, {"b", second}}),
                     MatchesLock(Lock::Of(Checkpoint({{"a", first}, {"b", second}}))));
  };
  EXPECT_THAT(
      copied(Tensor::From({4}, std::array{1, 0, 0, 1}), Tensor::From({4}, std::array{1, 1, 0, 1})),
      Not(HasSubstr("it holds")));
  EXPECT_THAT(copied(Gaussian({64}, 1), Tensor({64}, std::vector(64, 1.0))),
              Not(HasSubstr("it holds")));
}

}  // namespace
}  // namespace ckptest::test
