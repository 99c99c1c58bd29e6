// ggml's blocks decode by themselves, but GGUF keeps the second level of NVFP4's scales outside
// them.
#include <optional>

#include "models/schemes/layer.h"
#include "models/schemes/parts.h"
#include "models/schemes/scheme.h"

namespace ckptest::detail {
namespace {

std::optional<Weight> ReadGgufNvfp4(Layer& layer) {
  if (layer.dtype() != DType::kNVFP4 || layer.leaf() != "weight" || !layer.Has("scale")) {
    return std::nullopt;
  }
  layer.RequirePayload({DType::kNVFP4}, 1);
  return Weight{ScaledByLeadingAxes({layer.payload(), DType::kNVFP4}, layer.shape(),
                                    NeedMatrixScale(layer, "scale", layer.shape())),
                "NVFP4"};
}

}  // namespace

Scheme GgufScheme() {
  using enum PayloadType;
  using enum Part;
  using enum Naming;
  static constexpr Convention kConventions[] = {
      {"weight", kNVFP4, "scale", kSecondScale, kCommon},
      {"weight", kNVFP4, "input_scale", kActivationScale, kNeedsPayload},
  };
  return {kConventions, ReadGgufNvfp4};
}

}  // namespace ckptest::detail
