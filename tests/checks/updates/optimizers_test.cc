#include "ckptest/optimizers.h"

#include <cmath>
#include <string>

#include "ckptest/matchers/comparison.h"
#include "ckptest/matchers/updates.h"
#include "io/file.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsNan;

// What torch.optim had after `step` steps of the run with this label.
Checkpoint TorchSaved(const std::string& label, int step, const std::string& what = "") {
  return Checkpoint::Open(DataPath("updates/optimizers.safetensors"))
      .Under(label + "." + std::to_string(step) + "." + (what.empty() ? "" : what + "."));
}

void ExpectTorchTook(const std::string& label, int step, const Checkpoint& update) {
  EXPECT_THAT(
      TorchSaved(label, step, "params"),
      UpdateMatchesReference(TorchSaved(label, step - 1, "params"), update, {.relerr = 1e-12}))
      << label << ", step " << step;
}

TEST(ReferenceUpdate, AdamWIsThatOfTorch) {
  const std::map<std::string, AdamW> runs = {
      {"adam", {.lr = 1e-2}},
      {"adamw", {.lr = 3e-3, .beta1 = 0.8, .beta2 = 0.95, .eps = 1e-3, .weight_decay = 0.1}}};
  ForEachSimdTarget([&] {
    for (const auto& [label, adamw] : runs) {
      std::optional<AdamState> state;
      for (int step = 1; step <= 3; ++step) {
        const Checkpoint params = TorchSaved(label, step - 1, "params");
        ExpectTorchTook(label, step,
                        ReferenceUpdate(adamw, params, TorchSaved("grads", step), state));
        state = {step, TorchSaved(label, step, "exp_avg"), TorchSaved(label, step, "exp_avg_sq")};
      }
    }
  });
}

TEST(ReferenceUpdate, SgdIsThatOfTorch) {
  const std::map<std::string, Sgd> runs = {
      {"sgd", {.lr = 0.1}},
      {"momentum", {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.05}},
      {"nesterov", {.lr = 0.1, .momentum = 0.8, .weight_decay = 0.05, .nesterov = true}},
      {"dampened", {.lr = 0.1, .momentum = 0.9, .dampening = 0.3}}};
  ForEachSimdTarget([&] {
    for (const auto& [label, sgd] : runs) {
      std::optional<Checkpoint> buffer;
      for (int step = 1; step <= 3; ++step) {
        const Checkpoint params = TorchSaved(label, step - 1, "params");
        ExpectTorchTook(label, step,
                        ReferenceUpdate(sgd, params, TorchSaved("grads", step), buffer));
        if (sgd.momentum != 0) buffer = TorchSaved(label, step, "momentum_buffer");
      }
    }
  });
}

TEST(ReferenceUpdate, NoStateIsAStateOfZeros) {
  const Checkpoint params({{"w", Gaussian({9, 1001}, 1)}});
  const Checkpoint grads({{"w", Gaussian({9, 1001}, 2, DType::kBF16)}});
  const AdamW adamw{.lr = 1e-3, .weight_decay = 0.1};
  EXPECT_THAT(ReferenceUpdate(adamw, params, grads, AdamState{0, 0 * grads, 0 * grads}),
              CheckpointNear(ReferenceUpdate(adamw, params, grads), {.max_abs = 1e-17}));
}

TEST(ReferenceUpdate, SgdWithoutMomentumIgnoresTheBuffer) {
  const Checkpoint ones({{"w", Tensor({2}, {1, 1})}});
  EXPECT_THAT(Values(ReferenceUpdate(Sgd{.lr = 2, .dampening = 0.5}, ones, ones, ones).at("w")),
              ElementsAre(-2, -2));
}

TEST(ReferenceUpdate, ReadsNothingUntilItIsUsed) {
  const Checkpoint params = TorchSaved("adam", 0, "params");
  const Checkpoint grads = TorchSaved("grads", 1);
  const std::int64_t read = detail::FileBytesRead();
  const Checkpoint update = ReferenceUpdate(AdamW{.lr = 1, .weight_decay = 1}, params, grads);
  EXPECT_EQ(update.at("weight").shape(), (Shape{3, 7}));
  EXPECT_EQ(detail::FileBytesRead(), read);
}

TEST(ReferenceUpdate, RefusesHyperParametersOutOfRange) {
  const Checkpoint w({{"w", Tensor({1}, {1})}});
  const auto with = [&](auto optimizer) { return [=] { ReferenceUpdate(optimizer, w, w); }; };
  EXPECT_THAT(with(AdamW{}), ThrowsWith<UsageError>("lr"));
  EXPECT_THAT(with(AdamW{.lr = -1}),
              ThrowsWith<UsageError>("AdamW's lr must be a finite number, 0 or more, not -1"));
  EXPECT_THAT(with(AdamW{.lr = 1, .beta1 = 1}), ThrowsWith<UsageError>("beta1"));
  EXPECT_THAT(with(AdamW{.lr = 1, .beta2 = -0.1}), ThrowsWith<UsageError>("beta2"));
  EXPECT_THAT(with(AdamW{.lr = 1, .eps = INFINITY}), ThrowsWith<UsageError>("eps"));
  EXPECT_THAT(with(AdamW{.lr = 1, .weight_decay = -1}), ThrowsWith<UsageError>("weight_decay"));
  EXPECT_THAT(with(Sgd{}), ThrowsWith<UsageError>("lr"));
  EXPECT_THAT(with(Sgd{.lr = 1, .momentum = -1}), ThrowsWith<UsageError>("momentum"));
  EXPECT_THAT(with(Sgd{.lr = 1, .nesterov = true}), ThrowsWith<UsageError>("nesterov"));
  EXPECT_THAT(
      [&] {
        ReferenceUpdate(AdamW{.lr = 1}, w, w, AdamState{-1, w, w});
      },
      ThrowsWith<UsageError>("step"));
  EXPECT_THAT([&] { RecoverGradient(w, 0, 1); }, ThrowsWith<UsageError>("lr"));
  EXPECT_THAT([&] { RecoverGradient(w, 1, 0); }, ThrowsWith<UsageError>("eps"));
}

TEST(ReferenceUpdate, ListsOperandsThatDiffer) {
  const Checkpoint params({{"first", Tensor({2}, {1, 2})}, {"second", Tensor({1}, {1})}});
  const Checkpoint misshapen = params.With("first", Tensor({1, 2}, {1, 2}));
  EXPECT_THAT([&] { ReferenceUpdate(AdamW{.lr = 1}, params, params.Except("second")); },
              ThrowsWith<UsageError>("ReferenceUpdate", "second"));
  EXPECT_THAT([&] { ReferenceUpdate(AdamW{.lr = 1}, misshapen, params); },
              ThrowsWith<UsageError>("first", "[1,2]"));
  EXPECT_THAT(
      [&] {
        ReferenceUpdate(AdamW{.lr = 1}, params, params, AdamState{1, params, misshapen});
      },
      ThrowsWith<UsageError>("first"));
  EXPECT_THAT([&] { ReferenceUpdate(Sgd{.lr = 1}, params, params, params.Except("first")); },
              ThrowsWith<UsageError>("first"));
}

TEST(RecoverGradient, InvertsAFirstStepOfTorch) {
  const Checkpoint update = TorchSaved("probe", 1, "params") - TorchSaved("probe", 0, "params");
  ForEachSimdTarget([&] {
    EXPECT_THAT(RecoverGradient(update, 64, 32),
                CheckpointNear(TorchSaved("grads", 1), {.relerr = 1e-13}));
  });
}

TEST(RecoverGradient, GivesNanForAnUpdateThatNoSuchStepMakes) {
  const Checkpoint update({{"w", Tensor({5}, {-1, 2, -3, 0, NAN})}});
  ForEachSimdTarget([&] {
    EXPECT_THAT(Values(RecoverGradient(update, 2, 5).at("w")),
                ElementsAre(5, IsNan(), IsNan(), 0, IsNan()));
  });
}

}  // namespace
}  // namespace ckptest::test
