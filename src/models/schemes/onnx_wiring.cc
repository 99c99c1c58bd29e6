#include "models/schemes/onnx_wiring.h"

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace ckptest::detail {
namespace {

constexpr std::size_t kNoSlot = SIZE_MAX;

// The places of an operator's inputs.
struct OnnxOperator {
  std::string_view op;
  std::size_t codes;
  std::size_t scale;
  std::size_t zero;
  std::int64_t axis = -1;
  std::size_t input_scale = kNoSlot;
};

constexpr OnnxOperator kOnnxOperators[] = {
    {"DequantizeLinear", 0, 1, 2, 1},
    // Dynamic quantisation, and what the optimiser fuses it into.
    {"MatMulInteger", 1, kNoSlot, 3},
    {"ConvInteger", 1, kNoSlot, 3, 0},
    {"DynamicQuantizeMatMul", 1, 2, 3},
    {"MatMulIntegerToFloat", 1, 3, 5},
    {"QAttention", 1, 4, 7},
    {"DynamicQuantizeLSTM", 1, 8, 9, 0},
    {"DynamicQuantizeLSTM", 2, 10, 11, 0},
    // Static quantisation.
    {"QLinearMatMul", 3, 4, 5},
    {"QLinearConv", 3, 4, 5, 0},
    {"QLinearConv", 8, 4, kNoSlot, 0, 1},
    {"QGemm", 3, 4, 5},
    {"QGemm", 6, 4, kNoSlot, -1, 1},
    {"QLinearAdd", 0, 1, 2},
    {"QLinearAdd", 3, 4, 5},
    {"QLinearMul", 0, 1, 2},
    {"QLinearMul", 3, 4, 5},
    {"MatMulNBits", 1, 2, 3},
};

// An integer product takes no scale. Its result is cast, perhaps after a bias is added, and is then
// multiplied by the product of the input's scale and the weight's.
std::string ScaleAfterIntegerProduct(const OnnxGraph& graph, const OnnxNode* node) {
  for (int step = 0; step < 3; ++step) {
    const std::vector<OnnxUse>& uses = graph.DirectUsesOf(node->Output());
    if (uses.size() != 1) break;
    node = uses[0].node;
    if (node->op == "Cast" || node->op == "Add") continue;
    const OnnxNode* scales = graph.ProducerOf(node->Input(1 - uses[0].slot));
    if (node->op != "Mul" || scales == nullptr || scales->op != "Mul") break;
    const bool is_first = graph.FindTensor(scales->Input(0)) != nullptr;
    const bool is_second = graph.FindTensor(scales->Input(1)) != nullptr;
    return is_first == is_second ? "" : scales->Input(is_first ? 0 : 1);
  }
  return "";
}

std::optional<OnnxWiring> WiringAt(const OnnxGraph& graph, const OnnxUse& use) {
  const OnnxNode& node = *use.node;
  const auto known = std::ranges::find_if(kOnnxOperators, [&](const OnnxOperator& each) {
    return each.op == node.op && each.codes == use.slot;
  });
  if (known == std::end(kOnnxOperators)) return std::nullopt;
  const std::string scale =
      known->scale == kNoSlot ? ScaleAfterIntegerProduct(graph, &node) : node.Input(known->scale);
  if (scale.empty()) return std::nullopt;
  const bool has_rows = known->input_scale == kNoSlot && node.Integer("transB", 0) != 0;
  return OnnxWiring{&node, scale, node.Input(known->zero), node.Input(known->input_scale),
                    has_rows ? 0 : node.Integer("axis", known->axis)};
}

}  // namespace

std::vector<OnnxWiring> WiringsOf(const OnnxGraph& graph, const OnnxTensor& codes) {
  constexpr std::string_view kMoves[] = {"Gather", "Transpose", "Reshape", "Slice", "Unsqueeze"};
  struct Value {
    const std::string* name;
    bool is_moved;
  };
  std::vector<OnnxWiring> wirings;
  for (std::vector<Value> values = {{&codes.name, false}}; !values.empty();) {
    const Value value = values.back();
    values.pop_back();
    for (const OnnxUse& use : graph.DirectUsesOf(*value.name)) {
      const bool moves = std::ranges::count(kMoves, use.node->op) > 0;
      if (std::optional<OnnxWiring> wiring = WiringAt(graph, use)) {
        if (value.is_moved) wiring->axis.reset();
        wirings.push_back(*wiring);
      } else if (use.slot == 0 && (moves || use.node->op == "Identity") &&
                 use.node->Output() != codes.name) {
        values.push_back({&use.node->Output(), value.is_moved || moves});
      }
    }
  }
  // Those that see the codes as they lie come first.
  std::stable_partition(wirings.begin(), wirings.end(),
                        [](const OnnxWiring& each) { return each.axis.has_value(); });
  return wirings;
}

}  // namespace ckptest::detail
