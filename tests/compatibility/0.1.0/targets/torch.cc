// ckptest::torch brings the matchers and libtorch.
#include <ckptest/matchers.h>
#include <ckptest/torch.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/nn/module.h>

#include <concepts>
#include <cstdint>
#include <string>
#include <vector>

namespace {

using namespace ckptest;
using ::testing::ElementsAre;
using ::testing::Not;

Tensor Floats(float first, float second) { return Tensor::From({2}, std::vector{first, second}); }

void AddParameter(torch::nn::Module& module, const std::string& name, const at::Tensor& tensor) {
  module.register_parameter(name, tensor);
}

void AddParameter(torch::jit::Module& module, const std::string& name, const at::Tensor& tensor) {
  module.register_parameter(name, tensor, false);
}

template <class Module>
class Bridge : public ::testing::Test {
 protected:
  Bridge() {
    const at::Tensor tied = ToTorch(Floats(0, 0));
    AddParameter(module, "head", tied);
    AddParameter(module, "embedding", tied);
    module.register_buffer("mean", ToTorch(Floats(0, 0)));
  }

  Module module{"Net"};
  const Checkpoint weights{
      {{"head", Floats(1, 2)}, {"embedding", Floats(1, 2)}, {"mean", Floats(3, 4)}}};
};

using Modules = ::testing::Types<torch::nn::Module, torch::jit::Module>;
TYPED_TEST_SUITE(Bridge, Modules);

TYPED_TEST(Bridge, JudgesALoad) {
  const TypeParam& net = this->module;
  const Checkpoint& saved = this->weights;
  const CheckpointMatcher strict = LoadsStrictly(net);
  EXPECT_THAT(saved, strict);
  EXPECT_THAT(saved.Cast(DType::kF16), strict);
  EXPECT_THAT(saved.Cast(DType::kF16), Not(LoadsStrictly(net, {.exact_dtypes = true})));
  EXPECT_THAT(saved.Except("head"), Not(strict));
  EXPECT_THAT(saved.Except("head"), LoadsStrictly(net, {.accept_tied = true}));
  EXPECT_THAT(saved.Except("mean"), Not(strict));
  EXPECT_THAT(saved.Except("mean"), LoadsStrictly(net, {.ignore = {"me*"}}));
}

TYPED_TEST(Bridge, Loads) {
  EXPECT_THROW(LoadStateDict(this->module, this->weights.Except("mean")), ArtifactError);
  EXPECT_THAT(StateDict(this->module), AllZero());
  LoadStateDict(this->module, this->weights.Except("mean"), {.ignore = {"mean"}});
  EXPECT_THAT(StateDict(this->module).at("mean"), AllZero());
  LoadStateDict(this->module, this->weights);
  EXPECT_THAT(StateDict(this->module), IdenticalTo(this->weights));
  static_assert(std::same_as<decltype(CountParameters(this->module)), std::int64_t>);
  EXPECT_EQ(CountParameters(this->module), 2);
}

TEST(LoadOptions, HaveTheirDefaults) {
  const LoadOptions defaults;
  EXPECT_FALSE(defaults.exact_dtypes);
  EXPECT_FALSE(defaults.accept_tied);
  EXPECT_TRUE(defaults.ignore.empty());
  const LoadOptions all = {
      .exact_dtypes = true, .accept_tied = true, .ignore = std::vector<std::string>{"a"}};
  EXPECT_THAT(all.ignore, ElementsAre("a"));
}

TEST(Tensors, CrossBothWays) {
  const at::Tensor theirs = ToTorch(Floats(1, 2));
  EXPECT_EQ(theirs.scalar_type(), at::kFloat);
  EXPECT_THAT(FromTorch(theirs.neg()), IdenticalTo(Floats(-1, -2)));
}

}  // namespace
