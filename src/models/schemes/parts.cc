#include "models/schemes/parts.h"

#include <algorithm>
#include <utility>

#include "dtypes/dtype_table.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

Shape WithoutTrailingOnes(Shape shape) {
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  return shape;
}

// ModelOpt puts an axis of 1 after each axis of the grid.
bool FitsGrid(Shape shape, const Shape& grid) {
  if (shape.size() == grid.size() + 2 && shape.end()[-3] == 1) shape.erase(shape.end() - 3);
  return WithoutTrailingOnes(shape) == WithoutTrailingOnes(grid);
}

}  // namespace

bool IsFloat8(DType dtype) {
  const DTypeInfo& info = Info(dtype);
  return info.kind == DTypeKind::kFloat && info.block_bytes == 1 && info.block_values == 1 &&
         dtype != DType::kF8_E8M0;
}

std::string ByteWideEncoding(DType dtype, bool is_mx) {
  if (dtype == DType::kI8) return "int8";
  if (is_mx) return "mxfp8";
  return dtype == DType::kF8_E5M2 || dtype == DType::kF8_E5M2FNUZ ? "fp8-e5m2" : "fp8-e4m3";
}

Shape WithColumns(Shape shape, std::int64_t columns) {
  shape.back() = columns;
  return shape;
}

std::string GroupsText(std::int64_t group) { return Cat("groups of ", group); }

std::string BlockText(ScaleBlock block) {
  if (block.columns == ScaleBlock::kAll)
    return block.rows == 1 ? "one scale a row" : "one scale in all";
  if (block.rows == 1) return GroupsText(block.columns);
  return Cat("blocks of ", block.rows, "x", block.columns);
}

std::int64_t GroupSizeIn(const Layer& layer, const Settings& settings, std::int64_t columns) {
  const std::optional<std::int64_t> group = settings.Integer("group_size");
  if (!group) layer.Refuse("its configuration has no group_size");
  if (*group == -1) return columns;
  if (*group < 1) layer.Refuse(Cat("its configuration has a group_size of ", *group));
  return *group;
}

Shape WholeGroupsOf(const Layer& layer, const Shape& shape, std::int64_t group) {
  if (shape.back() % group == 0) return WithColumns(shape, shape.back() / group);
  layer.RefuseMisfit(
      Cat("its rows of ", shape.back(), " values are not whole ", GroupsText(group)));
}

Tensor NeedExponents(Layer& layer, std::string_view leaf, const Shape& shape) {
  return Relabelled(layer.Need(leaf, {DType::kU8, DType::kF8_E8M0},
                               WholeGroupsOf(layer, shape, kMxGroup), GroupsText(kMxGroup)),
                    DType::kF8_E8M0);
}

bool FitsLeadingAxes(const Tensor& factors, const Shape& shape) {
  const Shape leading = WithoutTrailingOnes(factors.shape());
  return leading.size() <= shape.size() &&
         std::equal(leading.begin(), leading.end(), shape.begin());
}

Tensor ScaledByLeadingAxes(Codes codes, const Shape& shape, const Tensor& factors,
                           const std::optional<Tensor>& zeros) {
  return Decoded({.codes = std::move(codes),
                  .shape = {factors.size(), ElementCount(shape).value() / factors.size()},
                  .block = {.rows = 1},
                  .zeros = zeros,
                  .scales = factors})
      .Reshaped(shape);
}

Tensor NeedMatrixScale(Layer& layer, std::string_view leaf, const Shape& shape) {
  Tensor scale = layer.Need(leaf);
  layer.RequireFloats(leaf, scale);
  const Shape stack(shape.begin(), shape.end() - std::min<std::ptrdiff_t>(2, std::ssize(shape)));
  if (!FitsLeadingAxes(scale, stack)) layer.RefuseShape(leaf, scale, stack, "one scale a matrix");
  return scale;
}

Weight Mxfp4Weight(const Layer& layer, const Shape& shape, Tensor exponents) {
  return {Decoded({.codes = Codes{layer.payload(), DType::kF4, 4},
                   .shape = shape,
                   .block = {1, kMxGroup},
                   .scales = std::move(exponents)}),
          "mxfp4"};
}

Weight Nvfp4Weight(const Layer& layer, const Shape& shape, const Tensor& e4m3_scales,
                   const Tensor& matrix_scale, Packing packing) {
  return {Decoded({.codes = Codes{layer.payload(), DType::kF4, 4, packing},
                   .shape = shape,
                   .block = {1, kNvfp4Group},
                   .scales = ScaledByLeadingAxes({e4m3_scales, DType::kF8_E4M3},
                                                 e4m3_scales.shape(), matrix_scale)}),
          "nvfp4"};
}

Weight ByteWideWeight(Layer& layer, std::string_view scale_leaf, std::optional<ScaleBlock> block) {
  layer.RequirePayload(
      {DType::kF8_E4M3, DType::kF8_E5M2, DType::kF8_E4M3FNUZ, DType::kF8_E5M2FNUZ, DType::kI8}, 0);
  Tensor scales = layer.Need(scale_leaf);
  if (scales.dtype() == DType::kU8) scales = Relabelled(scales, DType::kF8_E8M0);
  layer.RequireFloats(scale_leaf, scales);
  const std::string zero_leaf = Cat(layer.leaf(), "_zero_point");
  std::optional<Tensor> zeros;
  if (layer.Has(zero_leaf)) {
    zeros = layer.Need(zero_leaf, {layer.dtype(), DType::kI32, DType::kF32, scales.dtype()},
                       scales.shape(), "its scales");
  }

  const Shape& shape = layer.shape();
  const Codes codes = {layer.payload(), layer.dtype()};
  const bool has_one_scale = scales.size() == 1 && block && block->rows == ScaleBlock::kAll;
  if (!block || has_one_scale) {
    if (!FitsLeadingAxes(scales, shape)) {
      if (!layer.settings()) layer.RefuseAsAmbiguous("the size of its blocks");
      layer.RefuseMisfit(Cat("the shape of ", layer.NameOf(scale_leaf), " is ",
                             ShapeText(scales.shape()),
                             ", and its configuration gives no block size"));
    }
    return {ScaledByLeadingAxes(codes, shape, scales, zeros),
            ByteWideEncoding(layer.dtype(), false)};
  }
  if (shape.size() < 2) layer.Refuse("it is not a matrix");
  if (const Shape grid = GridOf(shape, *block); !FitsGrid(scales.shape(), grid)) {
    layer.RefuseShape(scale_leaf, scales, grid, Cat("the configuration's ", BlockText(*block)));
  }
  const bool is_mx =
      scales.dtype() == DType::kF8_E8M0 && block->rows == 1 && block->columns == kMxGroup;
  return {
      Decoded({.codes = codes, .shape = shape, .block = *block, .zeros = zeros, .scales = scales}),
      ByteWideEncoding(layer.dtype(), is_mx)};
}

}  // namespace ckptest::detail
