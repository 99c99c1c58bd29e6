// bitsandbytes, whose tensors describe themselves: NF4 and FP4 over the flattened weight, and
// LLM.int8.
#include <optional>
#include <string>

#include "dtypes/dtype_table.h"
#include "models/schemes/layer.h"
#include "models/schemes/parts.h"
#include "models/schemes/scheme.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::int64_t BlockSizeAt(const Layer& layer, const Settings& state, std::string_view key) {
  const std::int64_t size = state.Integer(key).value_or(0);
  if (size < 1) layer.Refuse(Cat("its quant_state has no positive ", key));
  return size;
}

// With double quantisation, the scales are 8-bit codes with scales of their own.
Tensor AbsmaxOf(Layer& layer, const Settings& state, std::int64_t blocks,
                std::string_view because) {
  const std::string leaf = Cat(layer.leaf(), ".absmax");
  const std::optional<double> offset = state.Number("nested_offset");
  if (!offset) return layer.NeedFloats(leaf, {blocks}, because);
  const std::int64_t nested = BlockSizeAt(layer, state, "nested_blocksize");
  return Decoded(
      {.codes = Codes{.stored = layer.Need(leaf, {DType::kU8}, {blocks}, because),
                      .codebook = layer.NeedFloats(Cat(layer.leaf(), ".nested_quant_map"), {256},
                                                   "8 bits")},
       .shape = {1, blocks},
       .block = {1, nested},
       .scales = layer.NeedFloats(Cat(layer.leaf(), ".nested_absmax"), {CeilDivide(blocks, nested)},
                                  Cat("a nested_blocksize of ", nested)),
       .offsets = Constant(static_cast<float>(*offset))});
}

// The bytes may be labelled as any type, for the sake of FSDP.
Weight FourBitWeight(Layer& layer, std::string_view kind) {
  const Settings state = layer.NeedJson(Cat(layer.leaf(), ".quant_state.bitsandbytes__", kind));
  const Shape shape = state.Integers("shape").value_or(Shape{0});
  const std::int64_t values = ElementCount(shape).value_or(0);
  if (values == 0 || BytesOf(layer.payload())->size() != CeilDivide(values, 2)) {
    layer.RefuseMisfit(
        Cat("its size does not fit the shape ", ShapeText(shape), " of its quant_state"));
  }
  const std::int64_t block = BlockSizeAt(layer, state, "blocksize");
  const Tensor codebook = layer.NeedFloats(Cat(layer.leaf(), ".quant_map"), {16}, "4 bits");
  return {Decoded({.codes = Codes{layer.payload(), DType::kU8, 4, Packing::kHighFirst, codebook},
                   .shape = {1, values},
                   .block = {1, block},
                   .scales = AbsmaxOf(layer, state, CeilDivide(values, block),
                                      Cat("a blocksize of ", block))})
              .Reshaped(shape),
          Cat("bnb-", kind)};
}

Weight Int8Weight(Layer& layer) {
  layer.RequirePayload({DType::kI8}, 2, 2);
  if (layer.FindDispensable("weight_format")) {
    if (const std::int64_t format = layer.NeedIntegers("weight_format", 1)[0]; format != 0) {
      layer.Refuse(Cat("its weight_format is ", format, ", and only 0 (row order) is supported"));
    }
  }
  const Tensor largest = layer.NeedFloats("SCB", {layer.shape()[0]}, "one scale a row");
  return {ScaledByLeadingAxes({layer.payload(), DType::kI8}, layer.shape(),
                              largest.Map([](double value) { return value / 127; })),
          "bnb-int8"};
}

std::optional<Weight> ReadBitsAndBytes(Layer& layer) {
  if (layer.dtype() == DType::kI8 && layer.leaf() == "weight" && layer.Has("SCB")) {
    return Int8Weight(layer);
  }
  if (!MayBeFlattenedCodes(layer.payload())) return std::nullopt;
  for (const std::string_view kind : {"nf4", "fp4"}) {
    if (layer.Has(Cat(layer.leaf(), ".quant_state.bitsandbytes__", kind))) {
      return FourBitWeight(layer, kind);
    }
  }
  if (!layer.Has(Cat(layer.leaf(), ".absmax"))) return std::nullopt;
  layer.Refuse("it has bitsandbytes' absmax, but no quant_state for NF4 or FP4");
}

}  // namespace

Scheme BitsAndBytesScheme() {
  using enum PayloadType;
  using enum Part;
  using enum Naming;
  static constexpr Convention kConventions[] = {
      {"weight", kInteger, "SCB", kScale, kDistinctive},
      {"weight", kInteger, "weight_format", kDescriptor, kNeedsPayload},
      {"weight", kFlattened, "weight.absmax", kScale, kDistinctive},
      {"weight", kFlattened, "weight.nested_absmax", kSecondScale, kDistinctive},
      {"weight", kFlattened, "weight.quant_map", kOffset, kDistinctive},
      {"weight", kFlattened, "weight.nested_quant_map", kOffset, kDistinctive},
      {"weight", kFlattened, "weight.quant_state.bitsandbytes__nf4", kDescriptor, kDistinctive},
      {"weight", kFlattened, "weight.quant_state.bitsandbytes__fp4", kDescriptor, kDistinctive},
  };
  return {kConventions, ReadBitsAndBytes, {"bitsandbytes"}};
}

}  // namespace ckptest::detail
