#include "models/layouts/onnx_modules.h"

#include <algorithm>
#include <span>
#include <vector>

#include "formats/onnx/roles.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using NameAtoms = std::vector<std::string_view>;

constexpr std::string_view kDecimalDigits = "0123456789";
constexpr std::size_t kLongestNodeName = 1024;  // The work on a name grows with its square.

NameAtoms SplitAt(std::string_view text, char separator) {
  NameAtoms parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string DottedPrefix(std::span<const std::string_view> atoms) {
  std::string text;
  for (const std::string_view atom : atoms) text += Cat(atom, '.');
  return text;
}

// "/fc" for "/fc/MatMul". Nothing if the name is not the tracing exporter's.
std::optional<std::string_view> TracedScopeOf(const OnnxNode& node) {
  std::string_view name = node.name;
  if (!name.starts_with('/') || name.size() > kLongestNodeName) return std::nullopt;
  // ONNX Runtime names what it fuses "/fc/MatMul/MatMulAddFusion".
  if (const std::size_t fused = name.find("/MatMul/"); fused != name.npos) {
    return name.substr(0, fused);
  }
  return name.substr(0, name.rfind('/'));
}

// A numbered child repeats its parent's name: "/mlp/mlp.2" is mlp.2.
NameAtoms AtomsOfScope(std::string_view scope) {
  NameAtoms atoms;
  std::string_view parent;
  for (const std::string_view part : SplitAt(scope, '/')) {
    std::string_view own = part;
    if (!parent.empty() && part.starts_with(Cat(parent, '.'))) own.remove_prefix(parent.size() + 1);
    for (const std::string_view atom : SplitAt(own, '.')) atoms.push_back(atom);
    parent = part;
  }
  return atoms;
}

// A quantiser's nodes are named after those that they replace, or after their outputs.
bool IsStepOfALinear(std::string_view step) {
  constexpr std::string_view kSteps[] = {"MatMul", "Gemm", "Add", "Cast", "Transpose"};
  return !step.starts_with("MatMul_1") &&
         std::ranges::any_of(kSteps, [&](std::string_view each) { return step.starts_with(each); });
}

// "fc" in "['', 'fc', 'linear']", whose last item is the operator.
std::optional<std::string_view> InnermostOf(std::string_view list) {
  const NameAtoms parts = SplitAt(list, '\'');
  return parts.size() < 5 ? std::nullopt : std::optional(parts.end()[-4]);
}

}  // namespace

bool IsParameterName(std::string_view name) {
  const std::string_view leaf = name.substr(name.rfind('.') + 1);
  return !IsMadeUpOnnxName(name) && name.find_first_of("/#") == name.npos &&
         leaf.find_first_not_of(kDecimalDigits) != leaf.npos;
}

OnnxModules::OnnxModules(const OnnxGraph& graph) : graph_(graph) {
  for (const OnnxNode& node : graph.nodes()) {
    const std::optional<std::string_view> scope = TracedScopeOf(node);
    if (!scope) continue;
    scopes_.insert(*scope);
    if (!IsStepOfALinear(std::string_view(node.name).substr(scope->size() + 1))) {
      compound_scopes_.insert(*scope);
    }
    for (std::string_view outer = *scope; !outer.empty();) {
      compound_scopes_.insert(outer = outer.substr(0, outer.rfind('/')));
    }
    for (const std::string& input : node.inputs) {
      if (IsParameterName(input) && input.size() <= kLongestNodeName) Learn(*scope, input);
    }
  }
}

// A parameter is the scope's own only if its name has all of the scope's parts, in order. A tied or
// a merged one has not.
void OnnxModules::Learn(std::string_view scope, std::string_view parameter) {
  const NameAtoms atoms = AtomsOfScope(scope);
  NameAtoms module = SplitAt(parameter, '.');
  module.pop_back();
  if (atoms.empty() || module.empty() || atoms.back() != module.back()) return;
  std::vector<std::size_t> lengths(atoms.size());  // Of the module of each prefix of the scope.
  auto next = module.rbegin();
  for (std::size_t i = atoms.size(); i-- > 0; ++next) {
    next = std::find(next, module.rend(), atoms[i]);
    if (next == module.rend()) return;
    lengths[i] = module.rend() - next;
  }
  for (std::size_t i = 0; i < atoms.size(); ++i) {
    const std::string prefix = DottedPrefix(std::span(module).first(lengths[i]));
    auto& known =
        modules_.try_emplace(DottedPrefix(std::span(atoms).first(i + 1)), prefix).first->second;
    if (known != prefix) known.reset();
  }
}

std::optional<std::string> OnnxModules::LinearOf(const OnnxNode& product) const {
  if (const std::optional<std::string_view> type = InnermostOf(product.classes)) {
    return type->ends_with("Linear") ? ExportedLayerOf(product) : std::nullopt;
  }
  const std::optional<std::string_view> scope = TracedScopeOf(product);
  return scope ? TracedLinearOf(*scope) : OwnerOfBiasAfter(product);
}

std::optional<std::string> OnnxModules::ExportedLayerOf(const OnnxNode& node) {
  constexpr std::string_view kLayers[] = {"Linear", "Norm",   "Embedding",
                                          "Conv1d", "Conv2d", "Conv3d"};
  const std::optional<std::string_view> type = InnermostOf(node.classes);
  const std::optional<std::string_view> module = InnermostOf(node.modules);
  const auto is_type = [&](std::string_view layer) { return type->ends_with(layer); };
  if (!type || !module || std::ranges::none_of(kLayers, is_type)) return std::nullopt;
  return DottedPrefix(SplitAt(*module, '.'));
}

std::optional<std::string> OnnxModules::TracedLinearOf(std::string_view scope) const {
  if (compound_scopes_.contains(scope)) return std::nullopt;
  const NameAtoms atoms = AtomsOfScope(scope);
  // Unless its bias says otherwise, "/fc_1" beside "/fc" may be a second call of that.
  const std::string_view stem = scope.substr(0, scope.find_last_not_of(kDecimalDigits) + 1);
  if (stem.ends_with('_') && scopes_.contains(stem.substr(0, stem.size() - 1)) &&
      !modules_.contains(DottedPrefix(atoms))) {
    return std::nullopt;
  }
  for (std::size_t length = atoms.size(); length > 0; --length) {
    const auto known = modules_.find(DottedPrefix(std::span(atoms).first(length)));
    if (known == modules_.end()) continue;
    if (!known->second) return std::nullopt;
    return *known->second + DottedPrefix(std::span(atoms).subspan(length));
  }
  return DottedPrefix(atoms);
}

// Before PyTorch 1.13 nodes were only numbered. The steps on the way undo a quantisation.
std::optional<std::string> OnnxModules::OwnerOfBiasAfter(const OnnxNode& product) const {
  const OnnxNode* node = &product;
  std::string bias = product.op == "Gemm" ? product.Input(2) : "";
  for (int step = 0; step < 3 && bias.empty(); ++step) {
    const std::vector<OnnxUse>& uses = graph_.DirectUsesOf(node->Output());
    if (uses.size() != 1) break;
    node = uses[0].node;
    if (node->op == "Add") bias = node->Input(1 - uses[0].slot);
    if (product.op != "MatMulInteger" || (node->op != "Cast" && node->op != "Mul")) break;
  }
  const auto computes = [](const OnnxUse& use) { return use.node->op != "Identity"; };
  if (!IsParameterName(bias) || !bias.ends_with(".bias") ||
      std::ranges::count_if(graph_.DirectUsesOf(bias), computes) != 1) {
    return std::nullopt;
  }
  return bias.substr(0, bias.rfind('.') + 1);
}

}  // namespace ckptest::detail
