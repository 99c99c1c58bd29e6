#include "formats/pytorch/modules.h"

#include <cstddef>
#include <string_view>

namespace ckptest::detail {
namespace {

using pickle::Kind;
using pickle::Value;

Child OwnEntry(std::string_view name, Value value, ChildRole role = ChildRole::kEntry) {
  return {Value::String(Kind::kText, name), value, role};
}

// The legacy format writes a module's class as ("module", class, file, source) the first time.
std::string_view ClassOfModule(Value object) {
  const Value callable = object.object()->callable;
  return callable.is(Kind::kPersistentId) ? callable.arguments()[1].text() : object.class_name();
}

// A class with __slots__ or its own __getstate__ has it in a tuple, and a GraphModule is a call
// that is given it.
Value DictOfModule(Value object) {
  if (IsModuleDict(object.state())) return object.state();
  if (object.class_name().starts_with("torch.")) {
    for (const std::size_t position : {0, 1}) {
      if (IsModuleDict(object.arguments()[position])) return object.arguments()[position];
    }
  }
  for (const std::size_t position : {0, 1}) {
    if (IsModuleDict(object.state()[position])) return object.state()[position];
  }
  return {};
}

void AddOutputScale(Value scale, Value zero_point, std::vector<Child>& entries) {
  if (!scale.is(Kind::kFloat) || !zero_point.is(Kind::kInt)) return;
  entries.push_back(OwnEntry("scale", scale, ChildRole::kScalarTensor));
  entries.push_back(OwnEntry("zero_point", zero_point, ChildRole::kScalarTensor));
}

// Packed weights are objects of C++ classes, whose state is (their own state, their class).
void AddPackedWeights(Value attributes, std::vector<Child>& entries) {
  for (const std::string_view name :
       {"_packed_params", "_packed_weight", "_packed_weight_ih", "_packed_weight_hh", "param"}) {
    const Value packed = attributes.Find(name);
    if (packed.class_name() != "torch.ScriptObject") continue;
    const Value state = packed.state()[0];
    if (name == "_packed_params") {
      entries.push_back(OwnEntry(name, state, ChildRole::kTensorsOnly));  // (weight, bias)
    } else {
      const Value entry = name == "_packed_weight" ? state[1][0] : packed;
      entries.push_back(OwnEntry(name, entry, ChildRole::kTensorsOnly));
    }
  }
}

// A convolution's state is ten settings, the weight, the bias, the scale, the zero point and a
// flag.
std::optional<PythonModule> AsQuantisedConvolution(Value state) {
  if (state.items().size() != 15) return std::nullopt;
  PythonModule module = {.own_entries = {OwnEntry("weight", state[10])}};
  if (!state[11].is(Kind::kNone)) module.own_entries.push_back(OwnEntry("bias", state[11]));
  AddOutputScale(state[12], state[13], module.own_entries);
  return module;
}

}  // namespace

bool IsModuleDict(Value dict) {
  const auto is_dict = [](Value value) {
    return value.is(Kind::kDict) || value.class_name() == "collections.OrderedDict";
  };
  return is_dict(dict.Find("_parameters")) && is_dict(dict.Find("_buffers")) &&
         is_dict(dict.Find("_modules"));
}

std::optional<PythonModule> AsPythonModule(Value object) {
  if (!object.is(Kind::kObject)) return std::nullopt;
  const std::string_view name = ClassOfModule(object);
  const bool is_quantised = name.starts_with("torch.") && name.find(".quantized.") != name.npos;
  PythonModule module = {DictOfModule(object)};
  if (!module.attributes.is(Kind::kNone)) {
    if (is_quantised) {
      const Value attributes = module.attributes;
      AddOutputScale(attributes.Find("scale"), attributes.Find("zero_point"), module.own_entries);
      AddPackedWeights(attributes, module.own_entries);
    }
    return module;
  }
  if (name == "torch._dynamo.eval_frame.OptimizedModule") {
    module.own_entries = {OwnEntry("_orig_mod", object.arguments()[0], ChildRole::kSubmodule)};
    return module;
  }
  return is_quantised ? AsQuantisedConvolution(object.state()) : std::nullopt;
}

}  // namespace ckptest::detail
