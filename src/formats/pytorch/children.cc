#include "formats/pytorch/children.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "formats/numpy/array.h"
#include "formats/pytorch/modules.h"
#include "formats/pytorch/rebuild.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using pickle::Kind;
using pickle::Value;

constexpr std::size_t kMostItemsInASetting = 32;

bool IsShortFlatSequence(Value value) {
  const auto items = value.items();
  return value.is_sequence() && items.size() <= kMostItemsInASetting &&
         std::all_of(items.begin(), items.end(), IsPlainValue);
}

class ChildFinder {
 public:
  ChildFinder(const SavedObject& saved, WalkBudget& budget) : saved_(saved), budget_(budget) {}

  Children OfObject(Value object) && {
    const Value state = object.state();
    const auto script_class = saved_.script_classes.find(object.class_name());
    if (IsSavedTensor(object)) {
      ForEachAttribute(AttributesOfWrapper(object),
                       [&](Value key, Value value) { Add(key, value); });
    } else if (const auto module = AsPythonModule(object)) {
      AddPythonModule(*module);
    } else if (script_class != saved_.script_classes.end() && IsScriptedFromPython(state)) {
      AddScriptModule(script_class->second, state);
    } else if (!object.object()->contents.is(Kind::kNone) || IsOrderedDict(object)) {
      AddCollection(object);
    } else {
      AddInstance(object);
    }
    children_.is_module |= script_class != saved_.script_classes.end();
    return std::move(children_);
  }

 private:
  static bool IsOrderedDict(Value value) { return value.class_name() == "collections.OrderedDict"; }

  // libtorch's archives are modules too, but have no such flag, and all their attributes count.
  bool IsScriptedFromPython(Value state) {
    bool has_flag = false;
    ForEachEntry(state, [&](Value key, Value) { has_flag |= key.text() == "training"; });
    return has_flag;
  }

  // Python 2 makes an OrderedDict from a list of pairs.
  template <class Visit>
  void ForEachEntry(Value dict, const Visit& visit) {
    const auto paid_visit = [&](Value key, Value value) {
      budget_.Spend(WalkBudget::kPerNumber + key.size());
      visit(key, value);
    };
    if (IsOrderedDict(dict)) {
      for (const Value& pair : dict.arguments()[0].items()) paid_visit(pair[0], pair[1]);
    }
    const auto entries = dict.entries();
    for (std::size_t i = 0; i < entries.size(); i += 2) paid_visit(entries[i], entries[i + 1]);
  }

  void Add(Value key, Value value, ChildRole role = ChildRole::kEntry) {
    budget_.Spend(sizeof(Child));
    children_.others.push_back({key, value, role});
  }

  void AddIfSetting(Value key, Value value) {
    if (!key.text().starts_with('_') && (IsPlainValue(value) || IsShortFlatSequence(value))) {
      Add(key, value, ChildRole::kMetadataOnly);
    }
  }

  // As state_dict() would list it.
  void AddPythonModule(const PythonModule& module) {
    const Value state = module.attributes;
    children_.is_module = true;
    std::unordered_set<std::string_view> transient;
    for (const Value& name :
         Unwrapped(state.Find("_non_persistent_buffers_set"), budget_).items()) {
      budget_.Spend(WalkBudget::kPerEntry + name.size());
      transient.insert(name.text());
    }
    for (const std::string_view group : {"_parameters", "_buffers", "_modules"}) {
      ForEachEntry(state.Find(group), [&](Value key, Value value) {
        const bool saved = group != "_buffers" || !transient.contains(key.text());
        const ChildRole role = group == "_modules" ? ChildRole::kSubmodule : ChildRole::kEntry;
        if (saved && !value.is(Kind::kNone)) Add(key, value, role);
      });
    }
    for (const Child& child : module.own_entries) Add(child.key, child.value, child.role);
    ForEachEntry(state, [&](Value key, Value value) { AddIfSetting(key, value); });
  }

  void AddScriptModule(const ScriptClass& script_class, Value state) {
    ForEachEntry(state, [&](Value key, Value value) {
      if (IsSavedTensor(value)) {
        if (!script_class.lists_buffers || script_class.state.contains(key.text())) Add(key, value);
      } else if (value.class_name().starts_with("__torch__")) {
        Add(key, value,
            saved_.script_classes.contains(value.class_name()) ? ChildRole::kSubmodule
                                                               : ChildRole::kTensorsOnly);
      } else if (!value.is(Kind::kNone)) {
        AddIfSetting(key, value);
      }
    });
  }

  // A subclass of dict or list. Many keep each entry as an attribute too.
  void AddCollection(Value object) {
    const Value contents = object.object()->contents;
    children_.is_array = contents.is(Kind::kList);
    if (children_.is_array) children_.items = contents.items();
    if (IsOrderedDict(object) && !object.arguments().items().empty()) {
      ForEachEntry(object, [&](Value key, Value value) { Add(key, value); });
    } else {
      children_.entries = object.entries();
      if (!object.arguments().items().empty()) {
        Add(Value::String(Kind::kText, "args"), object.arguments(), ChildRole::kTensorsOnly);
      }
    }
    std::unordered_set<const void*> listed;
    ForEachAttribute(object.state(), [&](Value key, Value value) {
      if (key.text() == "_metadata" && ReadModuleVersions(value)) return;
      if (listed.empty()) {
        listed.insert(nullptr);
        ForEachEntry(object, [&](Value, Value entry) { listed.insert(entry.identity()); });
      }
      if (!listed.contains(value.identity())) Add(key, value, ChildRole::kTensorsOnly);
    });
  }

  bool ReadModuleVersions(Value metadata) {
    ForEachEntry(metadata, [&](Value module, Value fields) {
      budget_.Spend(WalkBudget::kPerEntry);
      if (const auto version = fields.Find("version").integer()) {
        children_.module_versions[module.text()] = *version;
      }
    });
    return !children_.module_versions.empty();
  }

  void AddInstance(Value object) {
    children_.items = object.arguments().items();
    children_.is_array = !children_.items.empty() && object.state().is(Kind::kNone);
    ForEachAttribute(object.state(), [&](Value key, Value value) {
      const bool is_module = saved_.script_classes.contains(value.class_name());
      Add(key, value, is_module ? ChildRole::kSubmodule : ChildRole::kEntry);
    });
    // A call of what another call returned, which may have been given tensors.
    if (const Value callable = object.object()->callable; callable.is(Kind::kObject)) {
      Add(Value::String(Kind::kText, "callable"), callable, ChildRole::kTensorsOnly);
    }
  }

  // The state is a dict, or a pair of them with __slots__, or whatever __getstate__ chose.
  template <class Visit>
  void ForEachAttribute(Value state, const Visit& visit) {
    const auto is_attributes = [](Value value) {
      return value.is(Kind::kNone) || value.is(Kind::kDict) || !value.entries().empty();
    };
    if (is_attributes(state)) return ForEachEntry(state, visit);
    if (state.items().size() == 2 && is_attributes(state[0]) && state[1].is(Kind::kDict)) {
      ForEachEntry(state[0], visit);
      return ForEachEntry(state[1], visit);
    }
    visit(Value::String(Kind::kText, "state"), state);
  }

  const SavedObject& saved_;
  WalkBudget& budget_;
  Children children_;
};

bool AppendScalarKey(const SavedObject& saved, Value key, std::string& out) {
  switch (key.kind()) {
    case Kind::kNone:
      out += "None";
      return true;
    case Kind::kBool:
      out += key.is_true() ? "True" : "False";
      return true;
    case Kind::kInt:
      out += std::to_string(key.integer().value_or(0));
      return true;
    case Kind::kFloat: {
      const std::string text = Exact(key.real());
      out += text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
      return true;
    }
    case Kind::kText:
    case Kind::kBigInt:
    case Kind::kGlobal:
      out += key.text();
      return true;
    default:
      if (!key.is_long() && !IsByteString(key)) return false;
      out += LoadString(saved.pickle, key);
      return true;
  }
}

}  // namespace

Child Children::operator[](std::size_t position) const {
  if (position < items.size()) {
    return {Value::Int(static_cast<std::int64_t>(position)), items[position]};
  }
  position -= items.size();
  if (position < entries.size() / 2) return {entries[2 * position], entries[2 * position + 1]};
  return others[position - entries.size() / 2];
}

bool IsPathObject(Value value) {
  const std::string_view name = value.class_name();
  return name.starts_with("pathlib.") && name.ends_with("Path");
}

bool IsPlainValue(Value value) {
  if (value.is(Kind::kPersistentId)) return !IsSavedTensor(value);
  if (!value.is(Kind::kObject)) return !value.is_sequence() && !value.is(Kind::kDict);
  return IsByteString(value) || IsPickledScalar(value) || IsPathObject(value) ||
         value.class_name() == "torch.device" || IsPickledDType(value);
}

bool OnlyWrapsItsArgument(Value value) {
  const pickle::Object& object = *value.object();
  const std::string_view name = value.class_name();
  return name.starts_with("torch.jit._pickle.") ||
         (object.called && object.arguments.items().size() == 1 &&
          !object.callable.is(Kind::kObject) && object.state.is(Kind::kNone) &&
          object.contents.is(Kind::kNone) && name != "collections.OrderedDict" &&
          name != "collections.defaultdict");
}

Value Unwrapped(Value value, WalkBudget& budget) {
  while (value.is(Kind::kObject) && !IsPlainValue(value) && !IsSavedTensor(value)) {
    if (const auto items = ItemsOfObjectArray(value)) return *items;
    if (!OnlyWrapsItsArgument(value)) break;
    budget.Spend(WalkBudget::kPerEntry);
    value = value.arguments()[0];
  }
  return value;
}

Children ChildrenOf(const SavedObject& saved, Value value, WalkBudget& budget) {
  if (value.is(Kind::kObject)) return ChildFinder(saved, budget).OfObject(value);
  if (value.is_sequence()) return {.items = value.items(), .is_array = true};
  return {.entries = value.entries()};
}

void AppendKey(const SavedObject& saved, Value key, std::size_t position, WalkBudget& budget,
               std::string& out) {
  key = Unwrapped(key, budget);
  if (!key.is(Kind::kInt)) budget.Spend(StringCost(key));
  if (AppendScalarKey(saved, key, out)) return;
  const std::size_t start = out.size();
  bool spelled = key.is(Kind::kTuple) && IsShortFlatSequence(key);
  out += '(';
  for (std::size_t i = 0; spelled && i < key.items().size(); ++i) {
    budget.Spend(WalkBudget::kPerEntry + StringCost(key[i]));
    const std::string_view quote = key[i].is(Kind::kText) ? "'" : "";
    out += Cat(i > 0 ? ", " : "", quote);
    spelled = AppendScalarKey(saved, key[i], out);
    out += quote;
  }
  out += key.items().size() == 1 ? ",)" : ")";
  if (!spelled) out.replace(start, std::string::npos, Cat('#', position));
}

}  // namespace ckptest::detail
