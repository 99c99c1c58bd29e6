// ModelOpt's NVFP4: E2M1 nibbles, times an E4M3 scale for each 16, times one for the matrix.
#include <optional>
#include <string>

#include "models/schemes/config_groups.h"
#include "models/schemes/layer.h"
#include "models/schemes/parts.h"
#include "models/schemes/scheme.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// ComfyUI's NVFP4 has the same names, and these shapes too if its scales need no padding.
bool CouldBeComfy(const Shape& grid) {
  return grid.size() == 2 && grid[0] % 128 == 0 && grid[1] % 4 == 0;
}

void RequireNvfp4Settings(const Layer& layer, const Shape& grid) {
  if (!layer.settings() && !CouldBeComfy(grid)) return;
  const Settings settings = layer.NeedSettings(
      "modelopt", "its writer, for ModelOpt and ComfyUI order the bytes differently");
  const std::string algorithm = settings.Text("quant_algo").value_or("NVFP4");
  if (algorithm != "MIXED_PRECISION" && algorithm.find("NVFP4") == std::string::npos) {
    layer.RefuseMisfit(Cat("it is stored as NVFP4, but its quant_algo is ", Quoted(algorithm)));
  }
  const std::optional<ConfigGroup> group =
      algorithm == "MIXED_PRECISION" ? std::nullopt : ConfigGroupOf(layer, settings);
  for (const Settings* place : {&settings, group ? &group->weights : &settings}) {
    const std::int64_t size = place->Integer("group_size").value_or(kNvfp4Group);
    if (size != kNvfp4Group && algorithm != "MIXED_PRECISION") {
      layer.RefuseMisfit(
          Cat("NVFP4 has groups of 16, but its configuration has a group_size of ", size));
    }
  }
}

std::optional<Weight> ReadModelOpt(Layer& layer) {
  if (layer.dtype() != DType::kU8) return std::nullopt;
  const std::string scale_leaf =
      Cat(layer.leaf(), layer.leaf().ends_with("weight") ? "_scale" : "_weight_scale");
  if (!layer.Has(scale_leaf) && !layer.Has(scale_leaf + "_2")) return std::nullopt;
  layer.RequirePayload({DType::kU8}, 2);
  if (const DType stored = layer.Need(scale_leaf).dtype(); stored != DType::kF8_E4M3) {
    layer.Refuse(Cat("with ", Name(stored),
                     " scales it is not NVFP4; other packed weights of "
                     "these names, such as ModelOpt's INT4, are not supported"));
  }
  const Shape shape = WithColumns(layer.shape(), 2 * layer.shape().back());
  const Shape grid = WholeGroupsOf(layer, shape, kNvfp4Group);
  RequireNvfp4Settings(layer, grid);
  const Tensor scales = layer.NeedFloats(scale_leaf, grid, GroupsText(kNvfp4Group));
  return Nvfp4Weight(layer, shape, scales, NeedMatrixScale(layer, scale_leaf + "_2", shape));
}

}  // namespace

Scheme ModelOptScheme() {
  using enum PayloadType;
  using enum Part;
  using enum Naming;
  static constexpr Convention kConventions[] = {
      {"weight", kNarrowFloatOrInteger, "weight_scale_2", kSecondScale, kDistinctive},
      {"", kNarrowFloatOrInteger, "_weight_scale_2", kSecondScale, kNeedsPayload},
      {"_weight", kNarrowFloatOrInteger, "_weight_scale_2", kSecondScale, kNeedsPayload},
      // No scheme applies this one, so a layer that has it is refused.
      {"weight", kNarrowFloatOrInteger, "pre_quant_scale", kOffset, kNeedsPayload},
  };
  return {kConventions, ReadModelOpt, {"modelopt"}};
}

}  // namespace ckptest::detail
