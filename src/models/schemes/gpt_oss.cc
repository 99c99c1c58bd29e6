// gpt-oss's MXFP4: for each expert, rows of 16-byte blocks of E2M1 nibbles, each with an exponent.
#include <optional>
#include <string>

#include "models/schemes/layer.h"
#include "models/schemes/parts.h"
#include "models/schemes/scheme.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::optional<Weight> ReadGptOss(Layer& layer) {
  constexpr std::string_view kBlocks = "blocks";
  const std::string_view leaf = layer.leaf();
  if (layer.dtype() != DType::kU8 || (leaf != kBlocks && !leaf.ends_with("_blocks"))) {
    return std::nullopt;
  }
  const std::string_view prefix = leaf.substr(0, leaf.size() - kBlocks.size());
  const std::string scale_leaf = Cat(prefix, "scales");
  Shape shape = layer.shape();
  const bool has_blocks = shape.size() >= 3 && shape.back() == kMxGroup / 2;
  if (!has_blocks && !layer.Has(scale_leaf)) return std::nullopt;
  layer.RequirePayload({DType::kU8}, 3);
  if (!has_blocks) layer.Refuse("its last axis is not the 16 bytes of an MXFP4 block");
  if (layer.settings()) layer.NeedSettings("mxfp4", "its method");
  shape.pop_back();
  shape.back() *= kMxGroup;
  Weight weight = Mxfp4Weight(layer, shape, NeedExponents(layer, scale_leaf, shape));
  // transformers holds "P_blocks" as P, transposed. OpenAI's own "P.blocks" is P as it lies.
  weight.leaf = prefix.substr(0, prefix.size() - 1);
  if (!prefix.empty()) weight.values = weight.values.Transposed();
  return weight;
}

}  // namespace

Scheme GptOssScheme() {
  using enum PayloadType;
  using enum Part;
  using enum Naming;
  static constexpr Convention kConventions[] = {
      {"_blocks", kBytes, "_scales", kScale, kNeedsPayload},
      {"blocks", kBytes, "scales", kScale, kNeedsPayload},
  };
  return {kConventions, ReadGptOss, {"mxfp4"}};
}

}  // namespace ckptest::detail
