// The next step of optimizers that PyTorch saved, against the step that PyTorch took.
#include <cmath>

#include "ckptest/matchers.h"
#include "ckptest/training.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using namespace ::testing;

// One of the runs of data/generate/training.py.
struct TrainingRun {
  explicit TrainingRun(const std::string& name)
      : prefix(name.starts_with("dcp") ? "" : name + '.'),
        file(Checkpoint::Open(DataPath("training") / (prefix.empty() ? name : "runs.pt"))),
        before(file.Under(prefix + "model.")),
        after(file.Under(prefix + "after.")),
        grads(ClipByNorm(file.Under(prefix + "grads."), 0.5)) {}

  SavedOptimizer Optimizer(std::vector<std::string> names = {}) const {
    return SavedOptimizer::From(file, prefix + "optimizer", std::move(names));
  }
  Checkpoint Update(std::vector<std::string> names = {}) const {
    return ReferenceUpdate(Optimizer(std::move(names)), before, grads);
  }

  CheckpointMatcher Follows(const Checkpoint& update, double relerr = 1e-9) const {
    return UpdateMatchesReference(before.SharedWith(update), update, Tolerance{.relerr = relerr});
  }

  std::string prefix;
  Checkpoint file;
  Checkpoint before;
  Checkpoint after;
  Checkpoint grads;
};

TEST(SavedOptimizer, FollowsEachOptimizerAndEachWayOfSaving) {
  for (const char* name : {"adamw", "adam", "amsgrad", "tensors", "sgd", "nesterov", "frozen",
                           "old", "dcp", "dcp_flat"}) {
    SCOPED_TRACE(name);
    const TrainingRun run(name);
    ForEachSimdTarget([&] { EXPECT_THAT(run.after, run.Follows(run.Update())); });
    EXPECT_THAT(run.after,
                Not(run.Follows(ReferenceUpdate(run.Optimizer(), run.before, 1.1 * run.grads))));
    const auto on_demand = [](const std::string&, const Tensor& tensor) { return tensor; };
    EXPECT_THAT(ReferenceUpdate(run.Optimizer(), run.before, run.grads.MapTensors(on_demand)),
                IdenticalTo(run.Update()));
  }
}

TEST(SavedOptimizer, FollowsMuonWithinItsRoundingAndSaysSo) {
  for (const char* name : {"muon", "muon_rms"}) {
    const TrainingRun run(name);
    const Checkpoint update = run.Update();
    EXPECT_THAT(update.names(), ElementsAre("0.weight", "2.weight"));
    EXPECT_THAT(run.after.SharedWith(update), run.Follows(update, 0.13));
    EXPECT_THAT(Rejection(run.after.SharedWith(update), run.Follows(update, 1e-3)),
                HasSubstr("iterates in BF16"));
  }
}

TEST(Muon, IsTheSavedOneWithItsSettingsStated) {
  const TrainingRun run("muon");
  const Checkpoint matrices = run.before.Select("*.weight");
  const Checkpoint buffers({{"0.weight", run.file.at("muon.optimizer.state.0.momentum_buffer")},
                            {"2.weight", run.file.at("muon.optimizer.state.1.momentum_buffer")}});
  const Muon muon = {.lr = 1e-2, .weight_decay = 0.1};
  EXPECT_THAT(ReferenceUpdate(muon, matrices, run.grads.SharedWith(matrices), buffers),
              IdenticalTo(run.Update()));
  EXPECT_THAT(ReferenceUpdate({.lr = 1, .momentum = 0.9}, matrices, 0.0 * matrices), AllZero());
}

TEST(Muon, RefusesWhatPyTorchDoes) {
  const TrainingRun run("muon");
  EXPECT_THAT([&] { ReferenceUpdate(Muon{.lr = 1}, run.before, run.grads); },
              ThrowsWith<UsageError>("matrices", "\"0.bias\" is F64[12]"));
  const Checkpoint matrices = run.before.Select("*.weight");
  for (const Muon& bad : {Muon{}, Muon{.lr = 1, .momentum = -1}, Muon{.lr = 1, .ns_steps = 100}}) {
    EXPECT_THROW(ReferenceUpdate(bad, matrices, matrices), UsageError);
  }
}

TEST(SavedOptimizer, NeverGuessesAnOrder) {
  const TrainingRun run("numbered");
  const std::vector<std::string> names = run.before.stored_names();
  EXPECT_THAT(run.after, run.Follows(run.Update(names)));
  EXPECT_THAT([&] { run.Optimizer(); },
              ThrowsWith<UsageError>("only numbers them", "`names`", "group 0 has 4 parameters"));
  EXPECT_THAT([&] { run.Optimizer({"a"}); }, ThrowsWith<UsageError>("was given 1 name"));
  EXPECT_THAT(
      [&] {
        run.Optimizer({"a", "b", "c", "a"});
      },
      ThrowsWith<UsageError>("two parameters", "\"a\""));
  EXPECT_THAT([&] { run.Update(run.before.names()); },
              ThrowsWith<UsageError>("\"0.bias\" is F64[12] in params", "order"));
  EXPECT_THAT([&] { TrainingRun("adamw").Optimizer(names); },
              ThrowsWith<UsageError>("leave `names` out"));
  for (const char* path : {"training/trainer", "training/trainer/optimizer.pt"}) {
    const auto saved = SavedOptimizer::From(Checkpoint::Open(DataPath(path)), "", names);
    EXPECT_THAT(run.after, run.Follows(ReferenceUpdate(saved, run.before, run.grads)));
  }
}

TEST(SavedOptimizer, RefusesWhatItCannotFollow) {
  for (const auto& [name, why] : {std::pair("radam", "is not of torch.optim's Adam"),
                                  {"rmsprop", "centered"},
                                  {"cautious", "has caution"},
                                  {"old_with_decay", "decoupled_weight_decay"}}) {
    EXPECT_THAT([name = name] { TrainingRun(name).Optimizer(); },
                ThrowsWith<ArtifactError>("runs.pt", why));
  }
  const TrainingRun run("dcp");
  EXPECT_THAT([&] { SavedOptimizer::From(run.file); },
              ThrowsWith<UsageError>("give the key \"optimizer\""));
  EXPECT_THAT([&] { SavedOptimizer::From(run.before, "optimizer"); },
              ThrowsWith<UsageError>("a view has left out"));
  EXPECT_THROW(SavedOptimizer::From(Checkpoint({{"w", Gaussian({1}, 1)}})), UsageError);
  EXPECT_THAT([] { SavedOptimizer::From(Checkpoint::Open(DataPath("traces/golden.pt"))); },
              ThrowsWith<UsageError>("param_groups"));
}

TEST(ReferenceUpdate, NamesTheOperandThatDoesNotFit) {
  const TrainingRun run("adamw");
  const Checkpoint fewer = run.grads.Except("0.bias");
  const Checkpoint turned = run.grads.With("0.weight", run.grads.at("0.weight").Transposed());
  EXPECT_THAT([&] { ReferenceUpdate(run.Optimizer(), run.before, fewer); },
              ThrowsWith<UsageError>("in grads", "missing: 0.bias"));
  EXPECT_THAT([&] { ReferenceUpdate(run.Optimizer(), run.file, run.grads); },
              ThrowsWith<UsageError>("in params"));
  EXPECT_THAT([&] { ReferenceUpdate(run.Optimizer(), run.before, turned); },
              ThrowsWith<UsageError>("F64[4,12] in grads"));
  EXPECT_THAT(
      [&] {
        ReferenceUpdate(AdamW{.lr = 1}, run.before, run.grads, AdamState{1, run.grads, turned});
      },
      ThrowsWith<UsageError>("F64[12,4] in params, and F64[4,12] in exp_avg_sq"));
  EXPECT_THAT([&] { ReferenceUpdate(Sgd{.lr = 1}, run.before, run.grads, fewer); },
              ThrowsWith<UsageError>("those of momentum_buffer"));
}

// The steps are PyTorch's own, and each reference has one setting wrong.
TEST(UpdateMatchesReference, TellsDecayAndTheStepCountFromALearningRate) {
  const auto why = [](const char* name, const char* parameter, const char* id, const AdamW& adamw,
                      std::int64_t steps) {
    const TrainingRun run(name);
    const auto only = [](const Tensor& tensor) { return Checkpoint({{"w", tensor}}); };
    const Checkpoint state = run.file.Under(run.prefix + "optimizer.state." + id + '.');
    const Checkpoint before = only(run.before.at(parameter));
    const Checkpoint update =
        ReferenceUpdate(adamw, before, only(run.grads.at(parameter)),
                        AdamState{steps, only(state.at("exp_avg")), only(state.at("exp_avg_sq"))});
    return Rejection(only(run.after.at(parameter)),
                     UpdateMatchesReference(before, update, {.relerr = 1e-4}));
  };
  const auto with = [](double lr, double decay) {
    return AdamW{.lr = lr, .beta1 = 0.8, .beta2 = 0.95, .weight_decay = decay};
  };
  EXPECT_THAT(why("adamw", "0.weight", "0", with(1e-2, 0), 2),
              HasSubstr("the step has a weight_decay of 0.3, not 0"));
  EXPECT_THAT(why("adamw", "0.bias", "2", with(3e-2, 0.3), 2),
              HasSubstr("weight decay alone explains it"));
  EXPECT_THAT(why("adamw", "0.weight", "0", with(1e-2, 0.3), 1),
              HasSubstr("that of step 3, not 2"));
  EXPECT_THAT(why("adamw", "0.bias", "2", with(3e-2, 0), 3),
              AllOf(HasSubstr("that of step 3, not 4"), Not(HasSubstr("learning rate"))));
  EXPECT_THAT(why("adam", "0.weight", "0", {.lr = 1e-2, .weight_decay = 0.3}, 2),
              HasSubstr("added to the gradient"));
  for (const double lr : {2.8e-2, 2.9e-2, 3.1e-2, 3.2e-2}) {
    EXPECT_THAT(why("adamw", "0.bias", "2", with(lr, 0), 2),
                AllOf(HasSubstr("a wrong learning rate"), Not(HasSubstr("off by one"))));
  }
}

TEST(UpdateMatchesReference, SaysThatAStateWasLost) {
  const TrainingRun run("tensors");
  const AdamW adamw = {.lr = 1e-2, .beta1 = 0.8, .beta2 = 0.9, .weight_decay = 0.01};
  const Checkpoint afresh = run.before + ReferenceUpdate(adamw, run.before, run.grads);
  EXPECT_THAT(Rejection(afresh, run.Follows(run.Update())), HasSubstr("has lost its state"));
}

TEST(ClipByNorm, ScalesOnlyWhatIsTooLong) {
  const Checkpoint grads({{"a", Tensor({1}, {3})}, {"b", Tensor({1}, {4})}});
  EXPECT_THAT(ClipByNorm(grads, 6), IdenticalTo(grads));
  EXPECT_DOUBLE_EQ(ClipByNorm(grads, 1).at("b").item(), 4 / (5 + 1e-6));
  EXPECT_TRUE(std::isnan(ClipByNorm(grads.With("a", Tensor({1}, {HUGE_VAL})), 1).at("b").item()));
  EXPECT_THROW(ClipByNorm(grads, -1), UsageError);
  EXPECT_THROW(ClipByNorm(grads, NAN), UsageError);
}

}  // namespace
}  // namespace ckptest::test
