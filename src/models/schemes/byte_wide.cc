// FP8 and INT8, one value to a byte, with a scale for the tensor, each row or each block. DeepSeek,
// Qwen, Mistral, compressed-tensors and ModelOpt differ only in names and settings.
#include <optional>
#include <string>

#include "dtypes/dtype_table.h"
#include "models/schemes/config_groups.h"
#include "models/schemes/layer.h"
#include "models/schemes/parts.h"
#include "models/schemes/scheme.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::optional<std::string> ByteWideScaleLeaf(const Layer& layer) {
  for (const char* ending : {"_scale_inv", "_scale", "_weight_scale"}) {
    if (std::string leaf = Cat(layer.leaf(), ending); layer.Has(leaf)) return leaf;
  }
  if (layer.leaf() != "weight") return std::nullopt;
  for (const char* leaf : {"scale", "qscale_weight"}) {
    if (layer.Has(leaf)) return leaf;
  }
  return std::nullopt;
}

// DeepSeek-V4 packs its experts two values to an I8, whatever weight_block_size says.
Weight Fp4Expert(Layer& layer, std::string_view scale_leaf) {
  layer.RequirePayload({DType::kI8}, 2);
  const Shape shape = WithColumns(layer.shape(), 2 * layer.shape().back());
  return Mxfp4Weight(layer, shape, NeedExponents(layer, scale_leaf, shape));
}

std::optional<ScaleBlock> BlockInGroups(Layer& layer, const Settings& settings) {
  if (const std::optional<ConfigGroup> group = ConfigGroupOf(layer, settings)) {
    const std::string type = layer.dtype() == DType::kI8 ? "int" : "float";
    if (const std::string theirs = group->weights.Text("type").value_or(type); theirs != type) {
      layer.RefuseMisfit(Cat("its configuration gives its type as ", Quoted(theirs)));
    }
    const std::int64_t bits = group->weights.Integer("num_bits").value_or(8);
    if (type == "float" && bits != 8)
      layer.RefuseMisfit(Cat("its configuration gives it ", bits, " bits"));
    if (group->weights.Flag("symmetric") == false) layer.Need(Cat(layer.leaf(), "_zero_point"));
    if (const std::optional<ScaleBlock> block = BlockOf(layer, *group)) return block;
  }
  // The names of ModelOpt's algorithms fix their blocks.
  const std::optional<std::string> algorithm = settings.Text("quant_algo");
  if (algorithm == "FP8_PB_WO") return ScaleBlock{128, 128};
  if (algorithm == "MXFP8") return ScaleBlock{1, kMxGroup};
  return std::nullopt;
}

std::optional<Weight> ReadByteWide(Layer& layer) {
  if (!IsFloat8(layer.dtype()) && layer.dtype() != DType::kI8) return std::nullopt;
  const std::optional<std::string> scale_leaf = ByteWideScaleLeaf(layer);
  if (!scale_leaf) return std::nullopt;
  const std::optional<Settings> settings = layer.settings();
  if (!settings) {
    if (layer.dtype() == DType::kI8 && Info(layer.Need(*scale_leaf).dtype()).block_bytes == 1) {
      layer.RefuseAsAmbiguous("its type, INT8 or pairs of FP4");
    }
    return ByteWideWeight(layer, *scale_leaf, std::nullopt);
  }
  const std::string method = layer.method();
  if (method == "compressed-tensors" || method == "modelopt") {
    return ByteWideWeight(layer, *scale_leaf, BlockInGroups(layer, *settings));
  }
  if (layer.dtype() == DType::kI8 && settings->Text("expert_dtype") == "fp4") {
    return Fp4Expert(layer, *scale_leaf);
  }
  return ByteWideWeight(layer, *scale_leaf, BlockAt(layer, *settings, "weight_block_size"));
}

}  // namespace

Scheme ByteWideScheme() {
  using enum PayloadType;
  using enum Part;
  using enum Naming;
  static constexpr Convention kConventions[] = {
      {"weight", kNarrowFloatOrInteger, "weight_scale", kScale, kDistinctive},
      {"weight", kNarrowFloatOrInteger, "weight_scale_inv", kScale, kDistinctive},
      {"weight", kNarrowFloatOrInteger, "weight_zero_point", kOffset, kDistinctive},
      {"weight", kNarrowFloatOrInteger, "input_scale", kActivationScale, kNeedsPayload},
      {"weight", kNarrowFloatOrInteger, "input_zero_point", kActivationOffset, kNeedsPayload},
      {"weight", kNarrowFloatOrInteger, "activation_scale", kActivationScale, kNeedsPayload},
      // DeepSeek-V4 and Mistral.
      {"weight", kNarrowFloatOrInteger, "scale", kScale, kCommon},
      {"weight", kNarrowFloat, "qscale_weight", kScale, kDistinctive},
      {"weight", kNarrowFloat, "qscale_act", kActivationScale, kDistinctive},
      // The KV cache's scales lie on the projections, or on the attention module.
      {"weight", kNarrowFloatOrInteger, "k_scale", kActivationScale, kSingleValue},
      {"weight", kNarrowFloatOrInteger, "v_scale", kActivationScale, kSingleValue},
      {"k_proj.weight", kNarrowFloatOrInteger, "k_scale", kActivationScale, kSingleValue},
      {"v_proj.weight", kNarrowFloatOrInteger, "v_scale", kActivationScale, kSingleValue},
      {"k_proj.weight", kNarrowFloatOrInteger, "k_zero_point", kActivationOffset, kDistinctive},
      {"v_proj.weight", kNarrowFloatOrInteger, "v_zero_point", kActivationOffset, kDistinctive},
      // Stacked experts are not called "weight".
      {"", kNarrowFloat, "_scale", kScale, kCommon},
      {"", kNarrowFloat, "_scale_inv", kScale, kNeedsPayload},
      {"", kNarrowFloatOrInteger, "_weight_scale", kScale, kNeedsPayload},
      {"", kNarrowFloatOrInteger, "_input_scale", kActivationScale, kNeedsPayload},
      {"", kNarrowFloat, "_activation_scale", kActivationScale, kNeedsPayload},
      {"_weight", kNarrowFloatOrInteger, "_weight_scale", kScale, kNeedsPayload},
      {"_weight", kNarrowFloatOrInteger, "_input_scale", kActivationScale, kNeedsPayload},
  };
  return {kConventions, ReadByteWide, {"fp8", "fbgemm_fp8", "mxfp8"}};
}

}  // namespace ckptest::detail
