// ComfyUI's single files, which describe themselves: in a JSON tensor beside each weight, in the
// header, or in old files by the name of the scale.
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "dtypes/dtype_table.h"
#include "models/schemes/layer.h"
#include "models/schemes/parts.h"
#include "models/schemes/scheme.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// The header may leave out the prefix that the tensors have.
std::optional<Settings> ComfyEntryInHeader(const Layer& layer) {
  const std::optional<Settings> layers = layer.header_layers();
  if (!layers) return std::nullopt;
  for (std::string_view module = layer.module();; module.remove_prefix(module.find('.') + 1)) {
    if (const nlohmann::json* entry = layers->Find(module)) {
      if (entry->is_string()) return Settings({{"format", *entry}}, layers->path());
      return layers->Object(module);
    }
    if (module.find('.') == std::string_view::npos) return std::nullopt;
  }
}

// The scales lie in tiles of 128 rows and 4 columns, and a tile interleaves its four sets of 32
// rows.
Tensor UntiledScales(Layer& layer, const Shape& grid) {
  const std::int64_t down = CeilDivide(grid[0], 128);
  const std::int64_t across = CeilDivide(grid[1], 4);
  const Shape padded = {128 * down, 4 * across};
  return layer.Need("weight_scale", {DType::kF8_E4M3, DType::kU8}, padded, "tiled groups of 16")
      .Reshaped({down, across, 32, 4, 4})
      .Permuted({0, 3, 2, 1, 4})
      .Reshaped(padded)
      .Slice(0, 0, grid[0])
      .Slice(1, 0, grid[1]);
}

Weight ComfyNvfp4(Layer& layer) {
  layer.RequirePayload({DType::kU8}, 2, 2);
  const Shape shape = WithColumns(layer.shape(), 2 * layer.shape().back());
  const Tensor scales = UntiledScales(layer, WholeGroupsOf(layer, shape, kNvfp4Group));
  return Nvfp4Weight(layer, shape, scales, NeedMatrixScale(layer, "weight_scale_2", shape),
                     Packing::kHighFirst);
}

Weight ComfyByteWide(Layer& layer, DType dtype) {
  layer.RequirePayload({dtype}, 0);
  return ByteWideWeight(layer, layer.Has("scale_weight") ? "scale_weight" : "weight_scale", {});
}

std::optional<Weight> ReadComfy(Layer& layer) {
  if (layer.leaf() != "weight" || Info(layer.dtype()).block_bytes != 1) return std::nullopt;
  const std::optional<Settings> entry =
      layer.Has("comfy_quant") ? layer.NeedJson("comfy_quant") : ComfyEntryInHeader(layer);
  if (!entry) {
    return layer.Has("scale_weight") ? std::optional(ComfyByteWide(layer, layer.dtype()))
                                     : std::nullopt;
  }
  const std::string format = entry->Text("format").value_or("");
  if (format == "nvfp4") return ComfyNvfp4(layer);
  if (format == "float8_e4m3fn") return ComfyByteWide(layer, DType::kF8_E4M3);
  if (format == "float8_e5m2") return ComfyByteWide(layer, DType::kF8_E5M2);
  layer.Refuse(Cat("ComfyUI's format ", Quoted(format), " is not supported"));
}

}  // namespace

Scheme ComfyScheme() {
  using enum PayloadType;
  using enum Part;
  using enum Naming;
  static constexpr Convention kConventions[] = {
      {"weight", kNarrowFloat, "scale_weight", kScale, kDistinctive},
      {"weight", kNarrowFloat, "scale_input", kActivationScale, kNeedsPayload},
      {"weight", kNarrowFloatOrInteger, "comfy_quant", kDescriptor, kDistinctive},
  };
  return {kConventions, ReadComfy};
}

}  // namespace ckptest::detail
