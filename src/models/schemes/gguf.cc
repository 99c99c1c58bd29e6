// ggml's blocks decode by themselves, but GGUF keeps the scale of a whole NVFP4 or FP8 matrix in a
// tensor beside it. The converter leaves out a scale of 1.
#include <optional>

#include "formats/gguf/gguf.h"
#include "models/schemes/layer.h"
#include "models/schemes/parts.h"
#include "models/schemes/scheme.h"

namespace ckptest::detail {
namespace {

bool IsFloat8OfGguf(const Layer& layer) {
  const std::optional<Origin>& origin = DataOf(layer.payload()).origin;
  return layer.dtype() == DType::kF8_E4M3 && origin && origin->artifact &&
         origin->artifact->format == kGgufFormat;
}

std::optional<Weight> ReadGgufScaled(Layer& layer) {
  const bool is_float8 = IsFloat8OfGguf(layer);
  if (layer.leaf() != "weight" ||
      !(is_float8 || (layer.dtype() == DType::kNVFP4 && layer.Has("scale")))) {
    return std::nullopt;
  }
  layer.RequirePayload({layer.dtype()}, 1);
  const Tensor scale =
      layer.Has("scale") ? NeedMatrixScale(layer, "scale", layer.shape()) : Constant(1);
  return Weight{ScaledByLeadingAxes({layer.payload(), layer.dtype()}, layer.shape(), scale),
                is_float8 ? "fp8-e4m3" : "NVFP4"};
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
  return {kConventions, ReadGgufScaled};
}

}  // namespace ckptest::detail
