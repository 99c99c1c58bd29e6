// AutoAWQ's GEMM layout. It has GPTQ's names, but packs eight of the weight's rows into a word.
#include <optional>
#include <string>

#include "dtypes/dtype_table.h"
#include "models/schemes/layer.h"
#include "models/schemes/parts.h"
#include "models/schemes/scheme.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::optional<Weight> ReadAwq(Layer& layer) {
  if (layer.leaf() != "qweight" || Info(layer.dtype()).kind != DTypeKind::kInteger ||
      layer.method() != "awq") {
    return std::nullopt;
  }
  const Settings settings = layer.settings().value();
  if (const std::string version = settings.Text("version").value_or("gemm"); version != "gemm") {
    layer.Refuse(Cat("AWQ's version ", Quoted(version), " is not supported, only \"gemm\""));
  }
  if (const std::int64_t bits = settings.Integer("bits").value_or(4); bits != 4) {
    layer.RefuseMisfit(Cat("AWQ has 4 bits, but its configuration gives ", bits));
  }
  layer.RequirePayload({DType::kI32}, 2, 2);
  const std::int64_t columns = layer.shape()[0];
  const std::int64_t rows = 8 * layer.shape()[1];
  const std::int64_t group = GroupSizeIn(layer, settings, columns);
  const Shape grid = WholeGroupsOf(layer, {rows, columns}, group);
  const std::string because = Cat("AWQ GEMM in ", GroupsText(group));
  const Tensor scales = layer.NeedFloats("scales", {grid[1], rows}, because);
  const Tensor zeros = layer.Need("qzeros", {DType::kI32}, {grid[1], rows / 8}, because);
  const auto codes_of = [](const Tensor& words) {
    return Codes{words.Transposed(), DType::kU8, 4, Packing::kAwq};
  };
  return Weight{Decoded({.codes = codes_of(layer.payload()),
                         .shape = {rows, columns},
                         .block = {1, group},
                         .zeros = Decoded({.codes = codes_of(zeros), .shape = grid}),
                         .scales = scales.Transposed()}),
                "awq-4", "weight"};
}

}  // namespace

Scheme AwqScheme() { return {{}, ReadAwq, {"awq"}}; }

}  // namespace ckptest::detail
