// optimizers.h, and the matchers on updates.
#include <array>
#include <cmath>
#include <cstdint>

#include "support.h"

namespace {

static_assert(AreOfType<double>(&AdamW::lr, &AdamW::beta1, &AdamW::beta2, &AdamW::eps,
                                &AdamW::weight_decay, &Sgd::lr, &Sgd::momentum, &Sgd::weight_decay,
                                &Sgd::dampening));
static_assert(AreOfType<std::int64_t>(&AdamState::step) && AreOfType<bool>(&Sgd::nesterov));
static_assert(AreOfType<Checkpoint>(&AdamState::exp_avg, &AdamState::exp_avg_sq));

double ItemOf(const Checkpoint& single) { return single.at("w").item(); }

TEST(Optimizers, HaveTheirDefaults) {
  const AdamW adamw;
  const Sgd sgd;
  EXPECT_TRUE(std::isnan(adamw.lr) && std::isnan(sgd.lr));
  EXPECT_THAT((std::array{adamw.beta1, adamw.beta2, adamw.eps, adamw.weight_decay}),
              ElementsAre(0.9, 0.999, 1e-8, 0));
  EXPECT_THAT((std::array{sgd.momentum, sgd.weight_decay, sgd.dampening}), ElementsAre(0, 0, 0));
  EXPECT_FALSE(sgd.nesterov);
  EXPECT_EQ(AdamState().step, 0);
  EXPECT_THROW(ReferenceUpdate(adamw, Single({1}), Single({1})), UsageError);
}

TEST(Optimizers, TakeAnAdamStep) {
  const Checkpoint params = Single({10}), grads = Single({2});
  EXPECT_NEAR(ItemOf(ReferenceUpdate(AdamW{.lr = 0.1}, params, grads)), -0.1, 1e-8);

  // The corrected moments are 3 / 0.75 and 7 / 0.4375, which is 4 squared.
  const AdamW adamw = {.lr = 0.1, .beta1 = 0.5, .beta2 = 0.75, .eps = 1, .weight_decay = 0.01};
  const AdamState state = {.step = 1, .exp_avg = Single({4}), .exp_avg_sq = Single({8})};
  EXPECT_NEAR(ItemOf(ReferenceUpdate(adamw, params, grads, state)), -0.1 * 4 / 5 - 0.01, 1e-12);

  const Checkpoint update = ReferenceUpdate(AdamW{.lr = 0.1, .eps = 100}, params, grads);
  EXPECT_NEAR(ItemOf(RecoverGradient(update, 0.1, 100)), 2, 1e-9);
}

TEST(Optimizers, TakeAnSgdStep) {
  const Checkpoint params = Single({10}), grads = Single({2}), buffer = Single({4});
  EXPECT_NEAR(ItemOf(ReferenceUpdate(Sgd{.lr = 0.1}, params, grads)), -0.2, 1e-12);
  const Sgd nesterov = {.lr = 1, .momentum = 0.5, .nesterov = true};
  EXPECT_NEAR(ItemOf(ReferenceUpdate(nesterov, params, grads, buffer)), -4, 1e-12);
  const Sgd damped = {
      .lr = 1, .momentum = 0.5, .weight_decay = 0.1, .nesterov = false, .dampening = 0.5};
  EXPECT_NEAR(ItemOf(ReferenceUpdate(damped, params, grads, buffer)), -3.5, 1e-12);
}

TEST(UpdateMatchers, JudgeTheStep) {
  const Checkpoint before = Single({100}), update = Single({1}), after = Single({101.5});
  const auto loose = [](const std::string&, const Tensor&) { return Tolerance{.relerr = 0.6}; };
  EXPECT_THAT(after, UpdateMatchesReference(before, update, {.relerr = 0.6}));
  EXPECT_THAT(after, Not(UpdateMatchesReference(before, update, {.relerr = 0.4})));
  EXPECT_THAT(after, UpdateMatchesReference(before, update, loose));
  EXPECT_THAT(before, Not(UpdateMatchesReference(before, update, loose)));

  const std::map<double, Checkpoint> runs = {{0.1, Single({101})}, {0.2, Single({102.2})}};
  EXPECT_THAT(runs, UpdateScalesLinearly(before, 0.15));
  EXPECT_THAT(runs, Not(UpdateScalesLinearly(before, 0.05)));
}

TEST(StableRanks, AreMeasuredAndMatched) {
  const Tensor matrix({2, 2}, {2, 0, 0, 1});
  EXPECT_NEAR(StableRank(matrix), 1.25, 1e-6);
  EXPECT_THAT(matrix, HasStableRank(DoubleNear(1.25, 1e-6)));
  EXPECT_THAT(matrix, Not(HasStableRank(::testing::Gt(1.5))));
  EXPECT_THROW(StableRank(0 * matrix), UsageError);
}

}  // namespace
