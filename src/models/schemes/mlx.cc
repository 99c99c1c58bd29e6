// MLX: rows of U32 words, in an affine mode or one of three float modes.
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "models/schemes/layer.h"
#include "models/schemes/parts.h"
#include "models/schemes/scheme.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

struct MlxMode {
  std::string_view name;
  std::int64_t bits;  // These two are defaults for "affine", and fixed for the others.
  std::int64_t group;
};

constexpr MlxMode kMlxModes[] = {
    {"affine", 4, 64}, {"mxfp4", 4, kMxGroup}, {"nvfp4", 4, kNvfp4Group}, {"mxfp8", 8, kMxGroup}};

// A key that is the layer's path replaces all the model's settings, the mode too.
MlxMode MlxModeOf(const Layer& layer) {
  Settings settings = layer.NeedSettings("mlx", "its bits and its group size");
  if (const nlohmann::json* own = settings.Find(layer.module())) {
    if (*own == false) layer.RefuseMisfit("its configuration says that it is not quantised");
    if (*own != true) settings = settings.Object(layer.module()).value();
  }
  const std::string name = settings.Text("mode").value_or("affine");
  for (const MlxMode& usual : kMlxModes) {
    if (usual.name != name) continue;
    const MlxMode mode = {usual.name, settings.Integer("bits").value_or(usual.bits),
                          settings.Integer("group_size").value_or(usual.group)};
    if (name == "affine" ? mode.bits >= 1 && mode.bits <= 8 && mode.bits != 7 && mode.group >= 1
                         : mode.bits == usual.bits && mode.group == usual.group) {
      return mode;
    }
    layer.RefuseMisfit(
        Cat("MLX has no ", name, " mode with ", mode.bits, " bits in ", GroupsText(mode.group)));
  }
  layer.Refuse(Cat("MLX's mode ", Quoted(name), " is unknown"));
}

Weight MlxNvfp4(Layer& layer, const Shape& shape, const Shape& grid, std::string_view because) {
  constexpr double kLargestProduct = 448 * 6;  // Of an E4M3 scale and an E2M1 value.
  const Tensor scales = layer.Need("scales", {DType::kU8}, grid, because);
  if (!layer.Has("global_scale")) return Nvfp4Weight(layer, shape, scales, Constant(1));
  return Nvfp4Weight(layer, shape, scales,
                     NeedMatrixScale(layer, "global_scale", shape).Map([](double largest) {
                       return largest / kLargestProduct;
                     }));
}

std::optional<Weight> ReadMlx(Layer& layer) {
  if (layer.leaf() != "weight" || layer.dtype() != DType::kU32) return std::nullopt;
  if (layer.shape().size() < 2 && !layer.Has("scales")) return std::nullopt;
  layer.RequirePayload({DType::kU32}, 2);
  layer.Need("scales");
  const MlxMode mode = MlxModeOf(layer);
  const auto bits = static_cast<int>(mode.bits);
  if (layer.shape().back() * 32 % bits != 0) {
    layer.RefuseMisfit(Cat("its rows are not whole values of the configuration's ", bits, " bits"));
  }
  const Shape shape = WithColumns(layer.shape(), layer.shape().back() * 32 / bits);
  const Shape grid = WholeGroupsOf(layer, shape, mode.group);
  const std::string because =
      Cat("the configuration's ", bits, " bits in ", GroupsText(mode.group));
  if (mode.name == "nvfp4") return MlxNvfp4(layer, shape, grid, because);
  if (mode.name == "mxfp4") return Mxfp4Weight(layer, shape, NeedExponents(layer, "scales", shape));
  if (mode.name == "mxfp8") {
    return Weight{Decoded({.codes = Codes{layer.payload(), DType::kF8_E4M3},
                           .shape = shape,
                           .block = {1, mode.group},
                           .scales = NeedExponents(layer, "scales", shape)}),
                  "mxfp8"};
  }
  return Weight{Decoded({.codes = Codes{layer.payload(), DType::kU8, bits},
                         .shape = shape,
                         .block = {1, mode.group},
                         .scales = layer.NeedFloats("scales", grid, because),
                         .offsets = layer.NeedFloats("biases", grid, because)}),
                Cat("mlx-", bits)};
}

}  // namespace

Scheme MlxScheme() {
  using enum PayloadType;
  using enum Part;
  using enum Naming;
  static constexpr Convention kConventions[] = {
      {"weight", kInteger, "scales", kScale, kNeedsPayload},
      {"weight", kInteger, "biases", kOffset, kNeedsPayload},
      {"weight", kInteger, "global_scale", kSecondScale, kCommon},
  };
  return {kConventions, ReadMlx, {"mlx"}};
}

}  // namespace ckptest::detail
