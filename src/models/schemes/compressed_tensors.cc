// compressed-tensors' packed formats: integers in I32 words, NVFP4 and MXFP4. Its FP8 and INT8 are
// in byte_wide.cc.
#include <charconv>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>

#include "models/schemes/config_groups.h"
#include "models/schemes/layer.h"
#include "models/schemes/parts.h"
#include "models/schemes/scheme.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::string_view kCompressedTensors = "compressed-tensors";

ConfigGroup NeedConfigGroup(const Layer& layer, std::string_view type) {
  const Settings settings = layer.NeedSettings(kCompressedTensors, "its bits and its group size");
  const std::optional<ConfigGroup> group = ConfigGroupOf(layer, settings);
  if (!group) layer.Refuse("its configuration has no config_groups");
  if (const std::string theirs = group->weights.Text("type").value_or("int"); theirs != type) {
    layer.RefuseMisfit(Cat("its configuration gives its type as ", Quoted(theirs)));
  }
  return *group;
}

// Up to version 0.14 no value crossed a word, and from 0.20 on they are dense. The width of a row
// tells which, unless the row is very short.
Packing PackingOfWords(const Layer& layer, int bits, std::int64_t columns) {
  const std::int64_t words = layer.shape().back();
  const bool fits_dense = words == CeilDivide(columns * bits, 32);
  const bool fits_whole = 32 % bits != 0 && words == CeilDivide(columns, 32 / bits);
  if (!fits_dense && !fits_whole) {
    layer.RefuseMisfit(Cat("rows of ", Count(words, "word"), " do not hold the ", columns,
                           " values of its weight_shape at the configuration's ", bits, " bits"));
  }
  if (fits_dense != fits_whole) return fits_dense ? Packing::kLowFirst : Packing::kWholeWords;
  const std::string version = layer.settings()->Text("version").value_or("");
  int minor = 20;
  if (version.starts_with("0."))
    std::from_chars(&version[2], version.data() + version.size(), minor);
  if (version.empty() || (minor > 14 && minor < 20)) {
    layer.Refuse(
        "its shape fits two packings, and the version in its configuration does not tell which");
  }
  return minor <= 14 ? Packing::kWholeWords : Packing::kLowFirst;
}

// They are packed down the columns.
Tensor PackedZeros(Layer& layer, const Codes& codes, Shape grid, std::string_view because) {
  Shape stored = grid;
  const std::int64_t rows = grid.end()[-2];
  stored.end()[-2] = codes.packing == Packing::kWholeWords ? CeilDivide(rows, 32 / codes.bits)
                                                           : CeilDivide(rows * codes.bits, 32);
  const Tensor words = layer.Need("weight_zero_point", {DType::kI32}, stored, because);
  std::swap(grid.end()[-2], grid.back());
  return Decoded({.codes = Codes{words.Transposed(), DType::kU8, codes.bits, codes.packing},
                  .shape = grid})
      .Transposed();
}

bool OrdersByGroup(const Settings& weights) {
  const nlohmann::json* order = weights.Find("actorder");
  return order != nullptr && (*order == "group" || *order == "dynamic" || *order == true);
}

Weight PackedIntegers(Layer& layer) {
  const ConfigGroup group = NeedConfigGroup(layer, "int");
  layer.RequirePayload({DType::kI32}, 2);
  const std::int64_t stated_bits = group.weights.Integer("num_bits").value_or(0);
  if (stated_bits < 1 || stated_bits > 8) {
    layer.Refuse(Cat("a num_bits of ", stated_bits, " is not supported"));
  }
  const auto bits = static_cast<int>(stated_bits);
  const Shape shape = layer.NeedIntegers("weight_shape", std::ssize(layer.shape()));
  if (WithColumns(shape, layer.shape().back()) != layer.shape() || shape.back() < 1) {
    layer.Refuse(Cat("its weight_shape is ", ShapeText(shape)));
  }
  const Codes codes = {layer.payload(), DType::kU8, bits,
                       PackingOfWords(layer, bits, shape.back())};
  const std::optional<ScaleBlock> block = BlockOf(layer, group);
  if (!block) layer.Refuse("its configuration gives no strategy");
  const Shape grid = GridOf(shape, *block);
  const std::string because = Cat("the configuration's ", BlockText(*block));
  const bool has_one_scale = block->rows == ScaleBlock::kAll;
  Decoding decoding = {.codes = codes, .shape = shape, .block = *block};
  decoding.scales = has_one_scale ? NeedMatrixScale(layer, "weight_scale", shape)
                                  : layer.NeedFloats("weight_scale", grid, because);
  decoding.zeros = group.weights.Flag("symmetric").value_or(true)
                       ? Constant(static_cast<float>(1 << (bits - 1)))
                       : PackedZeros(layer, codes, grid, because);
  if (OrdersByGroup(group.weights) || layer.Has("weight_g_idx")) {
    decoding.group_index = layer.NeedGroupIndex("weight_g_idx", shape.back());
  }
  return {Decoded(std::move(decoding)), Cat("int", bits)};
}

// The scales' type tells the two apart, so these need no configuration. One that is there must
// agree.
Weight PackedFloats(Layer& layer) {
  layer.RequirePayload({DType::kU8}, 2);
  const bool is_nvfp4 = layer.Need("weight_scale").dtype() == DType::kF8_E4M3;
  const std::int64_t group = is_nvfp4 ? kNvfp4Group : kMxGroup;
  if (layer.settings()) {
    const Settings weights = NeedConfigGroup(layer, "float").weights;
    const std::int64_t bits = weights.Integer("num_bits").value_or(4);
    const std::int64_t stated_group = weights.Integer("group_size").value_or(group);
    if (bits != 4 || stated_group != group) {
      layer.RefuseMisfit(Cat("it is stored with 4 bits in ", GroupsText(group),
                             ", but its configuration gives ", bits, " bits in ",
                             GroupsText(stated_group)));
    }
  }
  const Shape shape = WithColumns(layer.shape(), 2 * layer.shape().back());
  if (!is_nvfp4) return Mxfp4Weight(layer, shape, NeedExponents(layer, "weight_scale", shape));
  const Tensor scales =
      layer.NeedFloats("weight_scale", WholeGroupsOf(layer, shape, group), GroupsText(group));
  const Tensor divisor = NeedMatrixScale(layer, "weight_global_scale", shape);
  return Nvfp4Weight(layer, shape, scales, divisor.Map([](double value) { return 1 / value; }));
}

std::optional<Weight> ReadCompressedTensors(Layer& layer) {
  if (layer.leaf() != "weight_packed") return std::nullopt;
  if (const std::optional<Settings> settings = layer.settings()) {
    ConfigGroupOf(layer, *settings);  // An unknown format is the best reason to give.
  }
  Weight weight = layer.dtype() == DType::kU8 ? PackedFloats(layer) : PackedIntegers(layer);
  weight.leaf = "weight";
  return weight;
}

}  // namespace

Scheme CompressedTensorsScheme() {
  using enum PayloadType;
  using enum Part;
  using enum Naming;
  static constexpr Convention kConventions[] = {
      {"weight_packed", kInteger, "weight_scale", kScale, kDistinctive},
      {"weight_packed", kInteger, "weight_global_scale", kSecondScale, kDistinctive},
      {"weight_packed", kInteger, "weight_zero_point", kOffset, kDistinctive},
      {"weight_packed", kInteger, "weight_shape", kDescriptor, kNeedsPayload},
      {"weight_packed", kInteger, "weight_g_idx", kDescriptor, kDistinctive},
      {"weight_packed", kInteger, "input_global_scale", kActivationScale, kDistinctive},
      {"weight_packed", kInteger, "input_scale", kActivationScale, kNeedsPayload},
      {"weight_packed", kInteger, "input_zero_point", kActivationOffset, kNeedsPayload},
      {"k_proj.weight_packed", kInteger, "k_scale", kActivationScale, kSingleValue},
      {"v_proj.weight_packed", kInteger, "v_scale", kActivationScale, kSingleValue},
  };
  return {kConventions, ReadCompressedTensors, {kCompressedTensors}};
}

}  // namespace ckptest::detail
