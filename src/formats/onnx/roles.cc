#include "formats/onnx/roles.h"

#include <algorithm>

#include "dtypes/dtype_table.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kOnnxBool = 9;
constexpr std::int64_t kMostValuesOfASetting = 8;

// The later inputs of these operators are states and scales.
bool IsUseAsWeight(const OnnxUse& use) {
  constexpr std::string_view kFamilies[] = {"MatMul", "Gemm", "Conv", "LSTM", "GRU", "RNN"};
  const auto is_of = [&](std::string_view family) {
    return use.node->op.find(family) != std::string::npos;
  };
  return use.slot >= 1 && use.slot <= 3 && std::ranges::any_of(kFamilies, is_of);
}

bool IsExtraByItself(const OnnxGraph& graph, const OnnxTensor& tensor) {
  if (tensor.type == kOnnxString) return true;
  const std::int64_t size = ElementCount(tensor.shape).value();
  if (size > 1 && std::ranges::any_of(graph.UsesOf(tensor), IsUseAsWeight)) return false;
  const std::string_view name = WithoutQuantiserEnding(tensor.name);
  const bool is_of_no_module = name.find_first_of("./") == name.npos;
  return tensor.is_constant || IsMadeUpOnnxName(name) || tensor.type == kOnnxInt64 ||
         tensor.type == kOnnxBool || (is_of_no_module && size <= kMostValuesOfASetting);
}

}  // namespace

bool IsMadeUpOnnxName(std::string_view name) {
  if (name.starts_with('/') || name.find("::") != name.npos) return true;
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  const bool is_numbered = stem.size() < name.size() && (stem.empty() || stem.ends_with('_'));
  return is_numbered && name.find('.') == name.npos;
}

std::string_view WithoutQuantiserEnding(std::string_view name) {
  for (const std::string_view ending : {"_quantized", "_DQ_Q4", "_DQ_Q8", "_Q2", "_Q4", "_Q8"}) {
    if (name.ends_with(ending)) return name.substr(0, name.size() - ending.size());
  }
  return name;
}

bool IsOnnxExtra(const OnnxGraph& graph, const OnnxTensor& tensor) {
  const std::string_view name = tensor.name;
  for (const std::string_view ending : {"_scale", "_zero_point"}) {
    if (!name.ends_with(ending)) continue;
    const std::string_view stem = name.substr(0, name.size() - ending.size());
    const OnnxTensor* codes = graph.FindTensor(Cat(WithoutQuantiserEnding(stem), "_quantized"));
    if (codes != nullptr) return IsExtraByItself(graph, *codes);
    const auto quantises = [](const OnnxUse& use) { return use.node->op == "QuantizeLinear"; };
    if (std::ranges::any_of(graph.DirectUsesOf(tensor.name), quantises)) return true;
  }
  return IsExtraByItself(graph, tensor);
}

}  // namespace ckptest::detail
