#include "models/layouts/expert_stacks.h"

#include <string_view>
#include <vector>

#include "models/token_tables.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kMostExpertsInStack = 1 << 16;

std::string_view StackModuleOf(std::string_view name) {
  return name.ends_with(".weight") ? ModuleOfTensor(name) : name;
}

}  // namespace

bool MayBeStackOfExperts(std::string_view name) {
  const std::string_view module = StackModuleOf(name);
  return EndsInOneOf(module, {"gate_up_proj", "gate_proj", "up_proj", "down_proj"}) &&
         EndsInOneOf(ModuleOfTensor(module), {"experts", "switch_mlp"});
}

std::optional<Conversion> Unstacked(const std::string& name, const Tensor& stack) {
  if (!MayBeStackOfExperts(name) || stack.shape().size() != 3 || stack.size() == 0) return {};
  const std::string_view module = StackModuleOf(name);
  const std::string_view owner = ModuleOfTensor(module);
  const bool is_transposed = EndsInOneOf(owner, {"feed_forward.experts"});  // Llama 4.
  const Tensor matrices = is_transposed ? stack.Transposed() : stack;
  const Shape shape = matrices.shape();
  std::vector<std::string_view> parts = {module.substr(owner.size() + 1)};
  if (parts[0] == "gate_up_proj") parts = {"gate_proj", "up_proj"};
  const std::int64_t rows = shape[1] / std::ssize(parts);
  if (shape[0] > kMostExpertsInStack || rows * std::ssize(parts) != shape[1]) return {};

  Conversion conversion = {{NamedTensor{name, stack}}, {}};
  for (std::int64_t expert = 0; expert < shape[0]; ++expert) {
    const Tensor matrix = matrices.Slice(0, expert, expert + 1);
    for (std::int64_t i = 0; i < std::ssize(parts); ++i) {
      conversion.restored.push_back(
          {Cat(owner.substr(0, owner.rfind('.') + 1), "experts.", expert, '.', parts[i], ".weight"),
           matrix.Slice(1, i * rows, (i + 1) * rows).Reshaped({rows, shape[2]})});
    }
  }
  conversion.convert = [shape, is_transposed](const Tensors& apart) {
    const Tensor joined = JoinRows(1, apart).Reshaped(shape);
    return Tensors{is_transposed ? joined.Transposed() : joined};
  };
  return conversion;
}

}  // namespace ckptest::detail
