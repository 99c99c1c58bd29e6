#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "ckptest/matchers/health.h"
#include "patients.h"
#include "support/testing.h"
#include "support/weights.h"
#include "text/text.h"

namespace ckptest::test {
namespace {

using detail::Cat;
using ::testing::AllOf, ::testing::HasSubstr, ::testing::Not;

Tensor NormWeight(int seed) {
  return Gaussian({64}, seed).Map([](double x) { return 1 + x; });
}

Checkpoint LayeredModel(int layers) {
  std::map<std::string, Tensor> tensors = {{"norm.weight", NormWeight(99)}};
  for (int i = 0; i < layers; ++i) {
    tensors[Cat("layers.", i, ".up.weight")] = Gaussian({32, 64}, i);
    tensors[Cat("layers.", i, ".up.bias")] = Gaussian({32}, i);
    tensors[Cat("layers.", i, ".norm.weight")] = NormWeight(i);
  }
  return Checkpoint(tensors);
}

Checkpoint WithOneTimes(const Checkpoint& model, const std::string& name, double factor) {
  return model.With(name, factor * model.at(name));
}

TEST(HealthOfNamesakes, AMatrixFarLargerOrSmaller) {
  const Checkpoint model = LayeredModel(4);
  const std::string name = "layers.1.up.weight";
  for (const double factor : {0.01, 1.0, 100.0}) {
    EXPECT_THAT(WithOneTimes(model, name, factor), LooksHealthy()) << factor;
  }
  EXPECT_EQ(Complaint(model.With(name, (5000 * model.at(name)).Cast(DType::kBF16))),
            "where 1 of 13 tensors fails\n    layers.1.up.weight  BF16[32,64] is far larger than "
            "its namesakes: it has peaks of 224, where layers.2.up.weight has peaks of 0.04; are "
            "these 8-bit codes without their scale?");
  EXPECT_THAT(Complaint(WithOneTimes(model, name, 1e-3)), HasSubstr("is far smaller than"));
  EXPECT_THAT(model.With(name, Filled(1e-9 * model.at(name), 0, 64, 0.03)), LooksHealthy())
      << "all rows but one have decayed";
}

TEST(HealthOfNamesakes, CodesStandOutEvenAmongLargeWeights) {
  const Checkpoint model = LayeredModel(4).MapTensors(
      [](const std::string&, const Tensor& tensor) { return 20 * tensor; });
  EXPECT_THAT(WithOneTimes(model, "layers.1.up.weight", 15), LooksHealthy());
  EXPECT_THAT(WithOneTimes(model, "layers.1.up.weight", 70), Not(LooksHealthy()));
}

TEST(HealthOfNamesakes, TheRightOneIsBlamedAmongAnyNumber) {
  std::mt19937 random(1);
  for (int round = 0; round < 24; ++round) {
    const int layers = 2 + round % 6;
    const std::string name = Cat("layers.", random() % layers, ".up.weight");
    const double factor = std::vector{0.0, 1e-4, 1e3, 3e4}[round / 6];
    EXPECT_THAT(Complaint(WithOneTimes(LayeredModel(layers), name, factor)),
                HasSubstr(Cat("fails\n    ", name)));
  }
}

TEST(HealthOfNamesakes, NumbersMayBeWrittenInManyWays) {
  const auto pair = [](const char* a, const char* b) {
    return Just(a, Gaussian({32, 64}, 1)).With(b, Gaussian({32, 64}, 2, DType::kF32, 100));
  };
  EXPECT_THAT(pair("layers_0/mlp/kernel", "layers_11/mlp/kernel"), Not(LooksHealthy()));
  EXPECT_THAT(pair("layer1.0.conv1.weight", "layer2.3.conv1.weight"), Not(LooksHealthy()));
  EXPECT_THAT(pair("experts.expert_0.wi", "experts.expert_7.wi"), Not(LooksHealthy()));
  EXPECT_THAT(pair("0.weight", "2.weight"), Not(LooksHealthy()));
  EXPECT_THAT(pair("h.0.fc1.weight", "h.0.fc2.weight"), LooksHealthy());
  EXPECT_THAT(pair("arr_0", "arr_1"), LooksHealthy());
}

TEST(HealthOfNamesakes, VectorsMustBeLargeByThemselvesToo) {
  const Checkpoint model = LayeredModel(3);
  EXPECT_THAT(WithOneTimes(model, "layers.1.up.bias", 1000), LooksHealthy());
  EXPECT_THAT(WithOneTimes(model, "layers.1.up.bias", 0), LooksHealthy());
  EXPECT_THAT(WithOneTimes(model, "layers.1.up.bias", 1e4), Not(LooksHealthy()));
  EXPECT_THAT(WithOneTimes(model, "layers.1.norm.weight", 100), LooksHealthy());
  EXPECT_THAT(WithOneTimes(model, "layers.1.norm.weight", 1000), Not(LooksHealthy()));
}

TEST(HealthOfNamesakes, BlocksAreComparedByTheirValues) {
  const Checkpoint model = LayeredModel(3);
  const std::string name = "layers.1.up.weight";
  EXPECT_THAT(model.With(name, AsQ4_0(model.at(name))), LooksHealthy());
  EXPECT_THAT(Complaint(model.With(name, AsQ4_0(1000 * model.at(name)))), HasSubstr("far larger"));
  EXPECT_THAT(Complaint(model.With(name, AsQ4_0(3e-4 * model.at(name)))), HasSubstr("far smaller"));
}

TEST(HealthOfNamesakes, EachExpertOfAStackIsOne) {
  const auto stack = [](double factor) {
    std::vector<Tensor> experts;
    for (const int i : {0, 1, 2, 3}) {
      experts.push_back(Gaussian({257, 96}, i, DType::kF32, i == 2 ? 0.02 * factor : 0.02));
    }
    return JoinRows(1, experts).Reshaped({4, 257, 96});
  };
  const Tensor large = stack(500);
  for (const Tensor& tensor : {large, large.Cast(DType::kBF16), AsQ4_0(large)}) {
    EXPECT_THAT(Complaint(Just("ffn_up_exps.weight", tensor)),
                HasSubstr("far larger than its namesakes in expert 2:"));
  }
  EXPECT_THAT(Just("ffn_up_exps.weight", stack(1e-9)), LooksHealthy()) << "it has decayed";
}

TEST(HealthOfNamesakes, ScalesStandForTheirWeights) {
  std::map<std::string, Tensor> tensors;
  for (const int i : {0, 1, 2}) {
    tensors[Cat("h.", i, ".up.weight")] = Gaussian({32, 32}, i, DType::kF8_E4M3, 50);
    tensors[Cat("h.", i, ".up.weight_scale")] = Constant({}, 2e-4);
    tensors[Cat("h.", i, ".up.input_scale")] = Constant({}, 0.01);
  }
  const Checkpoint model = Checkpoint(tensors).With("h.3.up.weight", Gaussian({32, 32}, 3));
  EXPECT_THAT(WithOneTimes(model, "h.1.up.input_scale", 5000), LooksHealthy());
  EXPECT_THAT(WithOneTimes(model, "h.1.up.weight_scale", 100), LooksHealthy());
  for (const double factor : {5000.0, 2e-4}) {
    EXPECT_THAT(Complaint(WithOneTimes(model, "h.1.up.weight_scale", factor)),
                HasSubstr("fails\n    h.1.up.weight_scale"));
  }
}

TEST(HealthOfNorms, OneThatIsZeroFails) {
  const Checkpoint model = LayeredModel(4);
  EXPECT_THAT(Complaint(WithOneTimes(model, "layers.2.norm.weight", 0)),
              AllOf(HasSubstr("1 of 13"), HasSubstr("[64] is all zero, though layers.")));
  EXPECT_THAT(Complaint(WithOneTimes(model, "norm.weight", 0)), HasSubstr("\n    norm.weight "));
  const Checkpoint three_zero = model.MapTensors([](const std::string& name, const Tensor& tensor) {
    return name.ends_with(".norm.weight") && name != "layers.0.norm.weight" ? 0 * tensor : tensor;
  });
  EXPECT_THAT(Complaint(three_zero), HasSubstr("3 of 13"));
}

TEST(HealthOfNorms, ThoseThatStartAtZeroAreNormal) {
  const Tensor zeros = Constant({64}, 0);
  const Tensor ones = Constant({64}, 1);
  std::map<std::string, Tensor> less_one = {{"norm.weight", zeros}};
  std::map<std::string, Tensor> residual;
  for (const int i : {0, 1, 2}) {
    less_one[Cat("layers.", i, ".input_norm.weight")] = zeros;
    less_one[Cat("layers.", i, ".gated_norm.weight")] = ones;
    residual[Cat("layer1.", i, ".bn1.weight")] = ones;
    residual[Cat("layer1.", i, ".bn2.weight")] = zeros;
    residual[Cat("blocks.", i, ".body.1.weight")] = ones;
    residual[Cat("blocks.", i, ".body.4.weight")] = zeros;
  }
  EXPECT_THAT(Checkpoint(less_one), LooksHealthy());
  EXPECT_THAT(Checkpoint(less_one).With("layers.1.input_norm.weight", Constant({64}, 1e-3)),
              LooksHealthy())
      << "only one layer has been trained, and not for long";
  EXPECT_THAT(Checkpoint(residual), LooksHealthy());
  EXPECT_THAT(Checkpoint(residual).With("blocks.1.body.1.weight", zeros), Not(LooksHealthy()));
}

class HealthOfProjections : public ::testing::Test {
 protected:
  // The name's "#" stands for three layers.
  Checkpoint InEachLayer(const std::string& name, bool zero) const {
    std::map<std::string, Tensor> tensors;
    for (const int i : {0, 1, 2}) {
      tensors[std::string(name).replace(name.find('#'), 1, Cat(i))] =
          zero ? zeros : Gaussian({16, 16}, i);
    }
    return Checkpoint(tensors);
  }

  const Tensor zeros = Constant({16, 16}, 0);
};

TEST_F(HealthOfProjections, SomeStartAtZeroInEveryLayerOrInNone) {
  for (const std::string name :
       {"controlnet_down_blocks.#.weight", "control_model.zero_convs.#.0.weight",
        "blocks.#.adaLN_modulation.1.weight", "double_blocks.#.img_mod.lin.weight",
        "transformer_blocks.#.norm1.linear.weight", "input_blocks.#.0.out_layers.3.weight"}) {
    EXPECT_THAT(InEachLayer(name, true), LooksHealthy()) << name;
    const Checkpoint trained = InEachLayer(name, false);
    EXPECT_THAT(trained.With(trained.names()[1], zeros), Not(LooksHealthy())) << name;
  }
  for (const char* name : {"controlnet.down_blocks.#.conv1.weight", "layers.#.down_proj.weight",
                           "blocks.#.proj_out.weight"}) {
    EXPECT_THAT(InEachLayer(name, true), Not(LooksHealthy())) << name;
  }
}

TEST_F(HealthOfProjections, TheLastIsZeroOnlyInAnUntrainedModel) {
  const std::string blocks = "blocks.#.adaLN_modulation.1.weight";
  for (const char* last : {"final_layer.linear.weight", "final_layer.adaLN_modulation.1.weight"}) {
    EXPECT_THAT(InEachLayer(blocks, true).With(last, zeros), LooksHealthy()) << last;
    EXPECT_THAT(InEachLayer(blocks, false).With(last, zeros), Not(LooksHealthy())) << last;
  }
  EXPECT_THAT(InEachLayer(blocks, true).With("blocks.0.qkv.weight", zeros), Not(LooksHealthy()));
}

}  // namespace
}  // namespace ckptest::test
