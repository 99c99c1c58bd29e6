// Before a long run with a new optimizer: save a few one-step checkpoints, and prove that each step
// is what the mathematics says. data/generate.py made these with PyTorch, by training a LoRA
// adapter with AdamW and with an optimizer that orthogonalises its momentum.
#include <ckptest/ckptest.h>
#include <ckptest/eigen.h>
#include <ckptest/json.h>

#include <map>
#include <string>
#include <vector>

namespace {

using namespace ckptest;
using ::testing::DoubleNear;
using ::testing::Gt;
using ::testing::Not;

constexpr char kLoraA[] = "*.lora_A";
constexpr char kLoraB[] = "*.lora_B";

// The optimizer treats the queries, keys and values of a fused matrix as matrices of their own.
struct Fusion {
  std::int64_t groups;
  std::vector<std::int64_t> rows;
};

Fusion FusionOf(const std::string& name, const Tensor& matrix) {
  if (name == "qkv.lora_B") return {2, {16, 8, 8}};
  if (name == "gate_up.lora_B") return {1, {24, 24}};
  return {1, {matrix.shape()[0]}};
}

std::vector<Tensor> BlocksOf(const std::string& name, const Tensor& matrix) {
  const Fusion fusion = FusionOf(name, matrix);
  return matrix.SplitRows(fusion.groups, fusion.rows);
}

// The optimizer's mathematics, written a second time: eight cubic Newton-Schulz iterations.
Tensor Orthogonalised(const std::string& name, const Tensor& gradient) {
  std::vector<Tensor> blocks;
  for (const Tensor& block : BlocksOf(name, gradient)) {
    Eigen::MatrixXd x = ToEigen(block);
    x /= x.norm() + 1e-12;
    for (int i = 0; i < 8; ++i) x = (1.5 * x - 0.5 * x * (x.transpose() * x)).eval();
    blocks.push_back(FromEigen(x));
  }
  return JoinRows(FusionOf(name, gradient).groups, blocks);
}

class OptimizerPreflight : public ArtifactTest {
 protected:
  OptimizerPreflight() : ArtifactTest({"init", "expected.json"}) {}

  // The fp32 master weights of a run.
  Checkpoint Weights(const std::string& run) const { return Open(run).Under("master."); }
  Checkpoint Init() const { return Weights("init"); }

  // The trainer saves no gradients, but a step of Adam with a huge eps gives them away.
  Checkpoint Gradient() const {
    return RecoverGradient(Weights("probe") - Init(), /*lr=*/1e6, /*eps=*/1e6);
  }

  nlohmann::json Expected(const std::string& key) const {
    return ReadJson(Resolve("expected.json")).at(key);
  }

  // Figures go into the report that --gtest_output=xml or json writes.
  static void Record(const std::string& key, double figure) {
    RecordProperty(key, ::testing::PrintToString(figure));
  }

  static void RecordDistance(const Checkpoint& step, const Checkpoint& reference) {
    const Distance distance = Compare(step, reference).pooled.value();
    Record("relerr", distance.relerr);
    Record("cos", distance.cos);
    Record("max_abs_error", distance.max_abs);
    Record("reference_max_abs", distance.reference_max_abs);
  }
};

TEST_F(OptimizerPreflight, StartsFromThePinnedWeights) {
  const Checkpoint in_bf16 = Open("init").Under("model_bf16.");
  EXPECT_EQ(Sha256(Init()), Expected("init_fp32_sha256").get<std::string>());
  EXPECT_EQ(Sha256(in_bf16), Expected("init_bf16_sha256").get<std::string>());
  EXPECT_THAT(in_bf16, CastEqualTo(Init()));
  RecordProperty("init_fp32_sha256", Sha256(Init()));
  RecordProperty("init_bf16_sha256", Sha256(in_bf16));
}

TEST_F(OptimizerPreflight, LoraBStartsAtZero) {
  EXPECT_THAT(Init().Select(kLoraB), AllZero());
  EXPECT_THAT(Init().Select(kLoraA), EveryTensor(Not(AllZero())));
}

TEST_F(OptimizerPreflight, TheRecoveredGradientIsAutograds) {
  const double norm = Summarize(Gradient()).l2_norm;
  EXPECT_THAT(Gradient(), AllFinite());
  EXPECT_NEAR(norm, Expected("gradient_norm").get<double>(), 1e-6 * norm);
  EXPECT_THAT(Gradient().Select(kLoraA), AllZero());  // It reaches the loss only through B.
  Record("gradient_norm", norm);
}

TEST_F(OptimizerPreflight, AdamWFollowsItsFormula) {
  const Checkpoint update =
      ReferenceUpdate(AdamW{.lr = 1e-2, .weight_decay = 0.1}, Init(), Gradient());
  // A moves by decay alone, a thousandth of its size, so fp32 keeps only four digits of its step.
  const auto tolerance = [](const std::string& name, const Tensor&) {
    return Tolerance{.relerr = name.ends_with("lora_A") ? 1e-4 : 1e-6};
  };
  EXPECT_THAT(Weights("adamw"), UpdateMatchesReference(Init(), update, tolerance));
  RecordDistance(Weights("adamw") - Init(), update);
}

TEST_F(OptimizerPreflight, TheNewOptimizerOrthogonalisesEachBlock) {
  const Checkpoint update = -1e-3 * Gradient().MapTensors(Orthogonalised);
  EXPECT_THAT(Weights("orthogonal-1e-3"), UpdateMatchesReference(Init(), update, {.relerr = 1e-5}));
  RecordDistance(Weights("orthogonal-1e-3") - Init(), update);
}

TEST_F(OptimizerPreflight, TheFirstStepMovesBAndLeavesA) {
  const Checkpoint after = Weights("orthogonal-1e-3");
  EXPECT_THAT(after.Select(kLoraB), ChangedFrom(Init().Select(kLoraB)));
  EXPECT_THAT(after.Select(kLoraA), IdenticalTo(Init().Select(kLoraA)));
}

TEST_F(OptimizerPreflight, TheStepIsLinearInTheLearningRate) {
  std::map<double, Checkpoint> runs;
  for (const std::string rate : {"1e-4", "1e-3", "1e-2"}) {
    const Checkpoint after = Weights("orthogonal-" + rate);
    runs.emplace(std::stod(rate), after);
    Record("update_norm_at_" + rate, Summarize(after - Init()).l2_norm);
  }
  EXPECT_THAT(runs, UpdateScalesLinearly(Init(), 1e-6));
}

TEST_F(OptimizerPreflight, EachBlockHasTheStableRankThatAnSvdFinds) {
  for (const std::string run : {"adamw", "orthogonal-1e-3"}) {
    const Checkpoint step = (Weights(run) - Init()).Select(kLoraB);
    for (const std::string& name : step.names()) {
      const std::vector<Tensor> blocks = BlocksOf(name, step.at(name));
      const nlohmann::json by_svd = Expected("stable_ranks").at(run).at(name);
      for (std::size_t i = 0; i < blocks.size(); ++i) {
        const std::string label = run + "." + name + "." + std::to_string(i);
        EXPECT_THAT(blocks[i], HasStableRank(DoubleNear(by_svd.at(i).get<double>(), 1e-6)))
            << label;
        Record(label, StableRank(blocks[i]));
      }
    }
  }
}

TEST_F(OptimizerPreflight, TheNewOptimizerUsesTheAdaptersWholeRank) {
  const Checkpoint step = (Weights("orthogonal-1e-3") - Init()).Select(kLoraB);
  for (const std::string& name : step.names()) {
    EXPECT_THAT(BlocksOf(name, step.at(name)), ::testing::Each(HasStableRank(Gt(3.9)))) << name;
  }
}

TEST_F(OptimizerPreflight, ResumingReplaysTheSecondStep) {
  const Checkpoint before = Weights("orthogonal-1e-3");
  const Checkpoint second_step = Weights("uninterrupted") - before;
  const CheckpointMatcher replays = UpdateMatchesReference(before, second_step, {.relerr = 0.0});
  EXPECT_THAT(Weights("resumed"), replays);
  EXPECT_THAT(Weights("resumed-without-momentum"), Not(replays));
  RecordDistance(Weights("resumed") - before, second_step);
}

}  // namespace
