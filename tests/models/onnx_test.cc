#include "ckptest/layout.h"
#include "ckptest/matchers.h"
#include "support/testing.h"
#include "tensor/data.h"
#include "tensor/extras.h"

namespace ckptest::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Checkpoint OnnxModel(const std::string& name) {
  return Checkpoint::Open(DataPath("onnx/" + name + ".onnx"));
}

Checkpoint OnnxSource(const std::string& name = "source") {
  return Checkpoint::Open(DataPath("onnx/" + name + ".safetensors"));
}

constexpr std::string_view kFirstLinear = "layers.0.mlp.0.weight";

TEST(OnnxLayout, GivesBothExportersFilesTheirSourcesNames) {
  for (const char* name : {"traced", "dynamo"}) {
    const Checkpoint named = InHuggingFaceLayout(OnnxModel(name));
    EXPECT_THAT(named, IdenticalTo(OnnxSource())) << name;
    EXPECT_THAT(InHuggingFaceLayout(named), IdenticalTo(OnnxSource())) << name;
    // A norm that the exporter merged with another is compared under both names.
    const Checkpoint other = OnnxSource().With("layers.1.norm.bias", Gaussian({16}, 1));
    EXPECT_THAT(Rejection(named, IdenticalTo(other)), HasSubstr("layers.1.norm.bias"));
  }
}

TEST(OnnxLayout, LearnsFromParametersWhatNodesLeaveOut) {
  const Checkpoint source = OnnxSource("hidden");
  EXPECT_THAT(InHuggingFaceLayout(OnnxModel("hidden")), IdenticalTo(source));
  EXPECT_THAT(InHuggingFaceLayout(OnnxModel("fused")), IdenticalTo(source));
  // Without names of nodes, only a Linear with a bias can be told.
  const Checkpoint numbered = InHuggingFaceLayout(OnnxModel("numbered"));
  EXPECT_THAT(numbered.Except("onnx::*"), IdenticalTo(source.Except("*.2.weight")));
}

TEST(OnnxLayout, NamesTheConstantsThatWereNotCompared) {
  ::testing::StringMatchResultListener why;
  const Checkpoint named = InHuggingFaceLayout(OnnxModel("traced"));
  EXPECT_TRUE(ExplainMatchResult(IdenticalTo(OnnxSource()), named, &why));
  EXPECT_THAT(why.str(), ::testing::ContainsRegex("not compared.*Constant_output_0"));
  // Two ONNX files must have the same constants, and an unnamed weight is no constant.
  const Checkpoint traced = OnnxModel("traced");
  EXPECT_THAT(Rejection(traced, IdenticalTo(traced.Except("/Constant*"))), HasSubstr("/Constant"));
  EXPECT_THAT(
      Rejection(traced.Select({"onnx::*", "head.*"}), IdenticalTo(OnnxSource().Select("head.*"))),
      HasSubstr("onnx::MatMul_"));
}

TEST(OnnxLayout, LeavesWhatTheGraphCannotName) {
  // An attention's in_proj_weight, and a convolution that has taken up its BatchNorm.
  const Checkpoint named = detail::WithoutExtras(InHuggingFaceLayout(OnnxModel("unnamable")));
  EXPECT_THAT(named.names(), ElementsAre("attention.in_proj_bias", "attention.out_proj.bias",
                                         "attention.out_proj.weight", HasSubstr("onnx::Conv_"),
                                         HasSubstr("onnx::Conv_"), HasSubstr("onnx::MatMul_"),
                                         "twice.bias", "twice.weight"));
  EXPECT_THAT(named.Select("twice.*"), IdenticalTo(OnnxSource("unnamable").Select("twice.*")));
}

TEST(OnnxRuntime, EachFormIsNearItsSourceInEitherOrder) {
  for (const std::string name :
       {"dynamic_u8", "dynamic_channels", "qdq_channels", "operators", "qdq_blocks", "nbits"}) {
    SCOPED_TRACE(name);
    const bool is_narrow = name == "qdq_blocks" || name == "nbits";
    const Checkpoint model = OnnxModel(name);
    const Checkpoint weights = InHuggingFaceLayout(Dequantized(model));
    EXPECT_THAT(weights, CheckpointNear(OnnxSource(), {.relerr = is_narrow ? 0.1 : 0.01}));
    EXPECT_THAT(Dequantized(InHuggingFaceLayout(model)), IdenticalTo(weights));
    EXPECT_EQ(weights.at(kFirstLinear).encoding(), is_narrow ? "int4" : "int8");
    EXPECT_THAT(model, LooksHealthy());
  }
}

TEST(OnnxRuntime, DecodesAsItsOperatorsDo) {
  const Checkpoint expected = OnnxSource("decoded");
  for (const std::string& name : expected.names()) {
    EXPECT_THAT(InHuggingFaceLayout(OnnxModel(name)).at(kFirstLinear),
                TensorNear(expected.at(name), {.relerr = 1e-7}))
        << name;
  }
}

TEST(OnnxRuntime, KeepsTheScalesBehindAWeightInItsLayout) {
  const Tensor weight = InHuggingFaceLayout(OnnxModel("dynamic_channels")).at(kFirstLinear);
  const Checkpoint parts = *detail::DataOf(*detail::DataOf(weight).decoded_from).with_companions;
  EXPECT_THAT(parts.at("onnx::MatMul_42_scale").shape(), ElementsAre(16, 1));
}

TEST(OnnxRuntime, FollowsViews) {
  const Checkpoint model = OnnxModel("dynamic_u8");
  const Checkpoint renamed = model.Renamed([](const std::string& name) { return "m." + name; });
  EXPECT_THAT(Dequantized(renamed).Under("m."), IdenticalTo(Dequantized(model)));
  const Checkpoint mapped = model.MapTensors([](const std::string&, const Tensor& t) { return t; });
  EXPECT_THAT(InHuggingFaceLayout(mapped).Select("*.weight"),
              IdenticalTo(InHuggingFaceLayout(model).Select("*.weight")));
  EXPECT_THAT(InHuggingFaceLayout(Dequantized(model).Cast(DType::kF16)),
              IdenticalTo(InHuggingFaceLayout(model).Cast(DType::kF16)));
  const Tensor doubled = (2 * model.at("conv.weight_scale")).Cast(DType::kF32);
  EXPECT_THAT(Dequantized(model.With("conv.weight_scale", doubled)).at("conv.weight"),
              TensorNear(2 * Dequantized(model).at("conv.weight"), {.relerr = 1e-7}));
}

TEST(OnnxRuntime, NeverPassesCodesAsNumbers) {
  const auto refused = [](const Checkpoint& model) { return [model] { Dequantized(model); }; };
  const Checkpoint bnb = OnnxModel("bnb4");
  EXPECT_THAT(refused(bnb), ThrowsWith<ArtifactError>("_Bnb4", "MatMulBnb4", "not supported"));
  EXPECT_THAT(refused(InHuggingFaceLayout(bnb)), ThrowsWith<ArtifactError>("MatMulBnb4"));
  const Checkpoint model = OnnxModel("dynamic_channels");
  EXPECT_THAT(refused(model.Except("conv.weight_scale")),
              ThrowsWith<ArtifactError>("conv.weight_scale", "the selection leaves out"));
  EXPECT_THAT(refused(model.With("onnx::MatMul_42_scale", Gaussian({15}, 1))),
              ThrowsWith<ArtifactError>("does not fit", "MatMulInteger"));
  const Checkpoint other =
      model.With("conv.weight_quantized", Tensor::From({6, 16, 2}, std::vector<std::int8_t>(192)));
  EXPECT_THAT(Rejection(other, CheckpointNear(model, {.relerr = 10})), HasSubstr("packed"));
}

}  // namespace
}  // namespace ckptest::test
