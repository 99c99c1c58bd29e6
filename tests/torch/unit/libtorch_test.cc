// The bridge itself. The verdicts and the loaded values are PyTorch's, from tests/data/strict.
#include <torch/csrc/jit/serialization/import.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>

#include <array>
#include <cstdint>

#include "ckptest/fixtures/manifest.h"
#include "ckptest/matchers/comparison.h"
#include "ckptest/torch.h"
#include "support/testing.h"

namespace ckptest {
namespace {

namespace nn = ::torch::nn;
using test::Rejection;
using test::ThrowsWith;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

struct Tagger : nn::Module {
  Tagger()
      : words(register_module("words", nn::Embedding(5, 4))),
        body(register_module("body", nn::Sequential(nn::Linear(4, 3), nn::ReLU(),
                                                    nn::BatchNorm1d(3), nn::Linear(3, 4)))),
        temperature(register_buffer("temperature", ::torch::ones({}))) {
    const auto head = register_module("head", std::make_shared<nn::Module>());
    head->register_parameter("weight", words->weight);
    head->register_parameter("bias", at::Tensor(), /*requires_grad=*/false);
  }

  at::Tensor forward(const at::Tensor& tokens) {
    return body->forward(words(tokens)).matmul(words->weight.t()) / temperature;
  }

  nn::Embedding words;
  nn::Sequential body;
  at::Tensor temperature;
};

Checkpoint StrictData(const std::string& file) {
  return Checkpoint::Open(test::DataPath("strict") / file);
}

::torch::jit::Module ScriptedTagger() {
  return ::torch::jit::load(test::DataPath("strict/script.pt").string());
}

class PythonsVerdict : public ManifestTest {
 protected:
  template <class Module>
  void ExpectItOf(Module module) {
    const std::string& name = GetParam().name;
    const Checkpoint weights = StrictData(name + ".pt"), before = StateDict(module);
    const bool python_loads = GetParam().fields.at("python_loads");
    const bool lossy = name.starts_with("lossy");
    ASSERT_TRUE(python_loads || !lossy);
    if (!python_loads || lossy) {
      const std::string why = Rejection(weights, LoadsStrictly(module));
      EXPECT_THAT([&] { LoadStateDict(module, weights); },
                  ThrowsWith<ArtifactError>(name + ".pt", why));
      EXPECT_THAT(StateDict(module), IdenticalTo(before));
      return;
    }
    EXPECT_THAT(weights, LoadsStrictly(module));
    EXPECT_THAT(StateDict(module), IdenticalTo(before));
    LoadStateDict(module, weights);
    // An absent counter keeps its value, which depends on the module.
    const Checkpoint expected = StrictData("loaded.safetensors").Under(name + ".");
    EXPECT_THAT(StateDict(module).SharedWith(weights), IdenticalTo(expected.SharedWith(weights)));
  }
};

INSTANTIATE_TEST_SUITE_P(
    Files, PythonsVerdict,
    ::testing::ValuesIn(ManifestEntries({test::DataPath("strict/verdicts.json")}, {.array = ""})),
    EntryName);

TEST_P(PythonsVerdict, HoldsForAModule) { ExpectItOf(Tagger()); }
TEST_P(PythonsVerdict, HoldsForTorchScript) { ExpectItOf(ScriptedTagger()); }

TEST(LoadStateDictTest, MakesAModelComputeWhatPythonDid) {
  Tagger model;
  LoadStateDict(model, StrictData("training.pt").Under("model."));
  model.eval();
  EXPECT_THAT(FromTorch(model.forward(::torch::arange(5))),
              TensorNear(StrictData("loaded.safetensors").at("logits"), {.relerr = 1e-5}));
  EXPECT_TRUE(model.words->weight.requires_grad());
  EXPECT_TRUE(model.words->weight.is_leaf());
}

TEST(LoadStateDictTest, FillsATieThroughEitherName) {
  const Checkpoint sound = StrictData("sound.pt");
  for (const char* absent : {"words.weight", "head.weight"}) {
    Tagger model;
    LoadStateDict(model, sound.Except(absent), {.accept_tied = true});
    EXPECT_THAT(StateDict(model), IdenticalTo(sound));
  }
}

TEST(LoadStateDictTest, LeavesIgnoredTensorsAlone) {
  Tagger model;
  LoadStateDict(model, StrictData("sound.pt"), {.ignore = {"temp*"}});
  EXPECT_EQ(model.temperature.item<float>(), 1);
}

TEST(LoadStateDictTest, ChangesNothingIfOneTensorCannotBeWritten) {
  const Checkpoint weights({{"a", Tensor({2}, {1, 2})}, {"b", Tensor({2}, {3, 4})}});
  for (const at::Tensor& unwritable :
       {::torch::zeros({1}).expand({2}), ::torch::empty({2}, at::kMeta)}) {
    nn::Module module;
    const at::Tensor first = module.register_buffer("a", ::torch::zeros({2}));
    module.register_buffer("b", unwritable);
    EXPECT_THAT(weights, LoadsStrictly(module));
    EXPECT_THAT([&] { LoadStateDict(module, weights); }, ThrowsWith<UsageError>("the module's b"));
    EXPECT_THAT(test::Values(FromTorch(first)), ElementsAre(0, 0));
  }
}

TEST(LoadStateDictTest, FillsAModuleMadeInInferenceMode) {
  nn::Module module;
  {
    const c10::InferenceMode mode;
    module.register_buffer("a", ::torch::zeros({1}));
  }
  LoadStateDict(module, Checkpoint({{"a", Tensor::From({1}, std::array{std::uint64_t{1} << 63})}}));
  EXPECT_EQ(StateDict(module).at("a").item(), 0x1p63);
}

TEST(LoadsStrictlyTest, TakesTheStateOfASavedModule) {
  EXPECT_THAT(StrictData("script.pt"), LoadsStrictly(Tagger()));
  EXPECT_THAT(StrictData("whole_module.pt"), LoadsStrictly(Tagger()));
}

TEST(LoadsStrictlyTest, SeesVersionsAndPlainValuesThroughViews) {
  const auto wrapped = [](const char* file) {
    return StrictData(file).Renamed([](const std::string& name) { return "net." + name; });
  };
  nn::Module wrapper;
  wrapper.register_module("net", std::make_shared<Tagger>());
  EXPECT_THAT(wrapped("counter_absent.pt"), LoadsStrictly(wrapper));
  EXPECT_THAT(wrapped("counter_absent_version_2.pt"), Not(LoadsStrictly(wrapper)));
  EXPECT_THAT(Rejection(wrapped("extra_state.pt"), LoadsStrictly(wrapper)),
              HasSubstr("net.body.0._extra_state"));
  EXPECT_THAT(wrapped("extra_state.pt"), LoadsStrictly(wrapper, {.ignore = {"*._extra_state*"}}));
  EXPECT_THAT(Rejection(StrictData("training.pt"), LoadsStrictly(Tagger())),
              HasSubstr(R"(use Under("model."))"));
}

TEST(LoadsStrictlyTest, KeepsTheModuleAsItWas) {
  auto model = std::make_shared<Tagger>();
  const CheckpointMatcher as_f32 = LoadsStrictly(*model, {.exact_dtypes = true});
  model->register_buffer("later", ::torch::ones({1}));
  model.reset();
  EXPECT_THAT(StrictData("sound.pt"), as_f32);
  EXPECT_THAT(Rejection(StrictData("double.pt"), as_f32), HasSubstr("is F64, the module's is F32"));
}

TEST(LoadsStrictlyTest, KnowsATieToATranspose) {
  nn::Module module;
  module.register_parameter("decoder",
                            module.register_parameter("encoder", ::torch::ones({2, 3})).t());
  const Tensor encoder = test::Gaussian({2, 3}, 1);
  const Checkpoint weights({{"encoder", encoder}, {"decoder", encoder.Transposed()}});
  EXPECT_THAT(weights, LoadsStrictly(module));
  EXPECT_THAT(Rejection(weights.With("decoder", encoder.Reshaped({3, 2})), LoadsStrictly(module)),
              HasSubstr("they disagree in 4 values"));
  EXPECT_EQ(CountParameters(module), 6);
}

TEST(LoadsStrictlyTest, NeighboursInOneBufferAreNotTied) {
  nn::Module module;
  const at::Tensor flat = ::torch::zeros({4});
  module.register_parameter("a", flat.slice(0, 0, 2));
  module.register_parameter("b", flat.slice(0, 2, 4));
  LoadStateDict(module, Checkpoint({{"a", Tensor({2}, {1, 2})}, {"b", Tensor({2}, {3, 4})}}));
  EXPECT_THAT(test::Values(FromTorch(flat)), ElementsAre(1, 2, 3, 4));
}

TEST(LoadsStrictlyTest, RefusesAnEmptyScriptModule) {
  EXPECT_THROW(LoadsStrictly(::torch::jit::Module()), UsageError);
}

TEST(CountParametersTest, CountsTiesOnceAndBuffersNever) {
  constexpr int kParameters = 5 * 4 + (4 * 3 + 3) + (3 + 3) + (3 * 4 + 4);
  EXPECT_EQ(CountParameters(Tagger()), kParameters);
  EXPECT_EQ(CountParameters(ScriptedTagger()), kParameters);
}

TEST(TorchTensors, KeepTheirDTypeAndValuesBothWays) {
  const std::pair<at::ScalarType, DType> types[] = {
      {at::kDouble, DType::kF64},    {at::kFloat, DType::kF32}, {at::kHalf, DType::kF16},
      {at::kBFloat16, DType::kBF16}, {at::kLong, DType::kI64},  {at::kInt, DType::kI32},
      {at::kShort, DType::kI16},     {at::kChar, DType::kI8},   {at::kByte, DType::kU8}};
  for (const auto& [type, dtype] : types) {
    const at::Tensor strided = ::torch::arange(6).to(type).reshape({2, 3}).t();
    const Tensor tensor = FromTorch(strided);
    EXPECT_EQ(tensor.dtype(), dtype);
    EXPECT_THAT(test::Values(tensor), ElementsAre(0, 3, 1, 4, 2, 5));
    EXPECT_EQ(ToTorch(tensor).scalar_type(), type);
    EXPECT_TRUE(ToTorch(tensor).equal(strided));
  }
}

TEST(TorchTensors, OfEveryShapeAndKindComeBack) {
  const at::Tensor conjugate = at::complex(::torch::ones({1}), ::torch::full({1}, 2.0)).conj();
  EXPECT_THAT(test::Values(FromTorch(conjugate)), ElementsAre(1, -2));
  for (const at::Tensor& tensor : {conjugate, ::torch::ones({}), ::torch::ones({0, 3}),
                                   ::torch::arange(4) > 1, ::torch::arange(1'000'003)}) {
    EXPECT_TRUE(ToTorch(FromTorch(tensor)).equal(tensor.resolve_conj()));
  }
}

TEST(TorchTensors, AreCopied) {
  const at::Tensor live = ::torch::ones({1});
  const Tensor copy = FromTorch(live);
  live.zero_();
  ToTorch(copy).zero_();
  EXPECT_EQ(copy.item(), 1);
}

TEST(TorchTensors, AreDecodedOrWidenedWhereLibtorchLacksTheDType) {
  std::array<std::uint8_t, 34> block = {0x00, 0x38, 6};  // The scale is 0.5.
  const at::Tensor decoded =
      ToTorch(Tensor::FromBytes(DType::kQ8_0, {32}, std::as_bytes(std::span(block))));
  EXPECT_EQ(decoded.scalar_type(), at::kFloat);
  EXPECT_EQ(decoded.sum().item<float>(), 3);
  EXPECT_EQ(FromTorch(ToTorch(Tensor::From({1}, std::array{4'000'000'001U}))).item(),
            4'000'000'001);
  EXPECT_EQ(FromTorch(ToTorch(Tensor({1}, {1.5}).Cast(DType::kF8_E4M3))).item(), 1.5);
}

TEST(TorchTensors, WithoutDenseValuesAreRefused) {
  EXPECT_THAT([] { FromTorch(at::Tensor()); }, ThrowsWith<UsageError>("undefined"));
  EXPECT_THAT([] { FromTorch(::torch::empty({1}, at::kMeta)); }, ThrowsWith<UsageError>("meta"));
  EXPECT_THAT([] { FromTorch(::torch::ones({2}).to_sparse()); },
              ThrowsWith<UsageError>("to_dense"));
}

}  // namespace
}  // namespace ckptest
