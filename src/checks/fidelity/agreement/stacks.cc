#include "checks/fidelity/agreement/stacks.h"

#include <algorithm>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "tensor/data.h"
#include "text/numbers.h"
#include "text/text.h"
#include "text/word_list.h"

namespace ckptest::detail {
namespace {

using WordSpan = std::span<const std::string_view>;

std::optional<std::int64_t> AsLayerNumber(std::string_view word) {
  return ParseNumber<std::uint32_t>(word);
}

std::string Dotted(WordSpan words) {
  return Join(std::vector<std::string>(words.begin(), words.end()), ".");
}

// `words` follow the layer's number.
LayerTensor ParseLayerTensor(std::vector<std::string_view> words, bool is_decoded) {
  LayerTensor tensor;
  tensor.is_bias = words.back() == "bias" || words.back() == "beta";
  if (!is_decoded && words.size() > 1 && !tensor.is_bias) words.back() = "weight";
  const auto experts = std::ranges::find(words, "experts");
  if (words.end() - experts > 2 && (tensor.expert = AsLayerNumber(experts[1]))) experts[1] = "#";
  tensor.pattern = Dotted(words);

  std::erase(words, "#");
  if (words.size() > 1 && IsAnyOf(words.back(), "weight bias gamma beta")) words.pop_back();
  // T5 numbers the parts of a layer.
  if (words.size() > 2 && words[0] == "layer") words.erase(words.begin(), words.begin() + 2);
  if (words.empty()) return tensor;
  const std::string_view word = words.back();
  tensor.role = FindRole(Dotted(WordSpan(words).first(words.size() - 1)), word);
  const bool is_norm = tensor.role != nullptr && tensor.role->rows == Axis::kWidth &&
                       tensor.role->is == 0 && word != "ssm_out";
  // A GGUF's names are flat, and begin with the unit: "attn_q".
  tensor.unit = words.size() > 1 ? words[0] : is_norm ? "norms" : word.substr(0, word.find('_'));
  return tensor;
}

void MarkForeignUnits(LayerTensors& layer, bool is_decoded) {
  std::set<std::string> foreign;
  for (const LayerTensor& tensor : layer) {
    const bool is_mask = tensor.is_bias || tensor.pattern.find("_bias") != std::string::npos ||
                         IsPositionBias(tensor);
    if (tensor.role == nullptr && !is_mask && (tensor.shape.size() > 1 || !is_decoded)) {
      foreign.insert(tensor.unit);
    }
  }
  for (LayerTensor& tensor : layer) tensor.is_in_foreign_unit = foreign.contains(tensor.unit);
}

}  // namespace

bool IsPositionBias(const LayerTensor& tensor) {
  return tensor.pattern.ends_with("relative_attention_bias.weight") ||
         tensor.pattern.ends_with("attn_rel_b.weight");
}

std::vector<Stack> FindStacks(const Checkpoint& model, bool is_decoded) {
  std::map<std::string, Stack> by_prefix;
  for (const CheckpointEntry& entry : DataOf(model).entries) {
    const std::vector<std::string_view> words = WordsOf(entry.name, '.');
    const auto number = std::ranges::find_if(words, [](auto w) { return !!AsLayerNumber(w); });
    if (number == words.begin() || words.end() - number < 2 || IsAnyOf(number[1], "weight bias") ||
        !IsAnyOf(number[-1], "layers layer h blocks block blk")) {
      continue;
    }
    const Tensor stored = entry.Resolve();
    LayerTensor tensor = ParseLayerTensor({number + 1, words.end()}, is_decoded);
    tensor.name = entry.name;
    if (is_decoded) tensor.shape = stored.shape();
    Stack& stack = by_prefix[Dotted({words.begin(), number}) + '.'];
    stack.values += static_cast<double>(stored.size());
    stack.layers[*AsLayerNumber(*number)].push_back(std::move(tensor));
  }
  std::vector<Stack> stacks;
  for (auto& [prefix, stack] : by_prefix) {
    stack.prefix = prefix;
    for (auto& [number, layer] : stack.layers) MarkForeignUnits(layer, is_decoded);
    stacks.push_back(std::move(stack));
  }
  return stacks;
}

}  // namespace ckptest::detail
