#include "formats/onnx/contents.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <unordered_map>
#include <utility>

#include "formats/limits.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// The numbers of the fields that are read, from onnx.proto.
struct OnnxModelField {
  enum : std::uint8_t { kGraph = 7, kOpsetImport = 8, kTrainingInfo = 20, kFunction = 25 };
};
struct OnnxGraphField {
  enum : std::uint8_t { kNode = 1, kInitializer = 5, kInput = 11, kSparseInitializer = 15 };
};
struct OnnxFunctionField {
  enum : std::uint8_t { kName = 1, kInput = 4, kNode = 7, kDefaultAttribute = 11 };
};
struct OnnxNodeField {
  enum : std::uint8_t { kInput = 1, kOutput, kName, kOp, kAttribute, kDomain = 7, kMetadata = 9 };
};
struct OnnxAttributeField {
  // clang-format off
  enum : std::uint8_t {
    kName = 1, kFloat, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings, kTensors, kGraphs,
    kSparseTensor = 22, kSparseTensors,
  };
  // clang-format on
};

// A graph or a function.
struct OnnxScope {
  WireRange message;
  const OnnxScope* parent = nullptr;
  std::int64_t depth = 0;
  bool is_function = false;
  std::unordered_map<std::string, std::string> names = {};  // Its own to the flattened ones.
};

// A tensor is named after a value of its scope, whose flattened name is known only later.
struct OnnxOwner {
  std::string value;
  std::string suffix = {};
  bool is_constant = false;
};

const std::string& ItemOrEmpty(const std::vector<std::string>& items, std::size_t index) {
  static const std::string none;
  return index < items.size() ? items[index] : none;
}

// Scopes wait in a queue, so no nesting deepens the stack, and outer names are known first.
class OnnxContentsReader {
 public:
  OnnxContentsReader(const FilePtr& file, const OpenOptions& options) : wire_(file, options) {}

  OnnxContents Run() && {
    ReadModel();
    for (std::size_t i = 0; i < scopes_.size(); ++i) ReadScope(scopes_[i]);
    return std::move(contents_);
  }

 private:
  void ReadModel() {
    scopes_.emplace_back();
    int graphs = 0;
    bool has_opset = false;
    wire_.ForEach(wire_.whole(), [&](const WireField& field) {
      if (field.number == OnnxModelField::kGraph) {
        if (++graphs > 1) wire_.RefuseAsDamaged(field.content.begin, "there is a second graph");
        scopes_[0].message = wire_.Content(field);
      } else if (field.number == OnnxModelField::kFunction) {
        Queue(field, nullptr).is_function = true;
      } else if (field.number == OnnxModelField::kTrainingInfo) {
        wire_.ForEach(wire_.Content(field), [&](const WireField& part) {
          if (part.number <= 2) Queue(part, &scopes_[0]);
        });
      }
      has_opset = has_opset || field.number == OnnxModelField::kOpsetImport;
    });
    if (graphs == 0 || !has_opset) {
      wire_.region().Fail(Cat("truncated or damaged: the ONNX model has no ",
                              graphs == 0 ? "graph" : "opset_import, which follows the graph"));
    }
  }

  OnnxScope& Queue(const WireField& field, const OnnxScope* parent) {
    const std::int64_t depth = parent == nullptr ? 0 : parent->depth + 1;
    RequireWithinLimit(path(), "the depth of subgraphs", depth, wire_.options(), kMaxNesting);
    wire_.Charge(sizeof(OnnxScope));
    return scopes_.emplace_back(OnnxScope{wire_.Content(field), parent, depth});
  }

  void ReadScope(OnnxScope& scope) {
    scope_ = &scope;
    const std::size_t first_node = contents_.nodes.size();
    std::vector<std::string> inputs;
    if (scope.is_function) {
      ReadFunction(inputs);
    } else {
      ReadGraph(inputs);
    }
    // An initializer may be an input too, of which it is then the default.
    for (const std::string& input : inputs) {
      if (!scope.names.contains(input)) Define(input);
    }
    for (std::size_t i = first_node; i < contents_.nodes.size(); ++i) {
      for (std::string& input : contents_.nodes[i].inputs) input = Flattened(input);
    }
    auto tensor = contents_.tensors.end() - std::ssize(owners_);
    for (const OnnxOwner& owner : owners_) (tensor++)->name = Flattened(owner.value) + owner.suffix;
    owners_.clear();
  }

  void ReadGraph(std::vector<std::string>& inputs) {
    wire_.ForEach(scope_->message, [&](const WireField& field) {
      if (field.number == OnnxGraphField::kNode) {
        ReadNode(wire_.Content(field));
      } else if (field.number == OnnxGraphField::kInitializer) {
        OnnxTensor tensor = ReadOnnxTensor(wire_, wire_.Content(field));
        const OnnxOwner owner = {tensor.name};
        Define(owner.value);
        Add(std::move(tensor), owner);
      } else if (field.number == OnnxGraphField::kSparseInitializer) {
        ReadSparse(wire_.Content(field), std::nullopt);
      } else if (field.number == OnnxGraphField::kInput) {
        inputs.push_back(NameIn(wire_.Content(field)));
      }
    });
  }

  void ReadFunction(std::vector<std::string>& inputs) {
    const std::string name = NameIn(scope_->message);
    inputs.push_back(name);  // Its default attributes are named after it.
    wire_.ForEach(scope_->message, [&](const WireField& field) {
      if (field.number == OnnxFunctionField::kInput) inputs.push_back(wire_.Text(field));
      if (field.number == OnnxFunctionField::kNode) ReadNode(wire_.Content(field));
      if (field.number == OnnxFunctionField::kDefaultAttribute) {
        OnnxNode none;
        ReadAttribute(wire_.Content(field), name, none);
      }
    });
  }

  void ReadNode(WireRange message) {
    wire_.Charge(sizeof(OnnxNode));
    OnnxNode node;
    wire_.ForEach(message, [&](const WireField& field) {
      if (field.number == OnnxNodeField::kInput) node.inputs.push_back(wire_.Text(field));
      if (field.number == OnnxNodeField::kOutput) node.outputs.push_back(wire_.Text(field));
      if (field.number == OnnxNodeField::kName) node.name = wire_.Text(field);
      if (field.number == OnnxNodeField::kOp) node.op = wire_.Text(field);
      if (field.number == OnnxNodeField::kDomain) node.domain = wire_.Text(field);
      if (field.number == OnnxNodeField::kMetadata) ReadNodeMetadata(field, node);
    });
    const auto owner = std::ranges::find_if_not(node.outputs, &std::string::empty);
    wire_.ForEach(message, [&](const WireField& field) {
      if (field.number != OnnxNodeField::kAttribute) return;
      ReadAttribute(wire_.Content(field), owner != node.outputs.end() ? *owner : node.Output(),
                    node);
    });
    for (std::string& output : node.outputs) output = Define(output);
    contents_.nodes.push_back(std::move(node));
  }

  void ReadNodeMetadata(const WireField& field, OnnxNode& node) {
    WirePair pair = ReadWirePair(wire_, field);
    if (pair.key == "pkg.torch.onnx.name_scopes")
      node.modules = std::move(pair.value);
    else if (pair.key == "pkg.torch.onnx.class_hierarchy")
      node.classes = std::move(pair.value);
  }

  // Plain numbers are settings, except in a Constant and in ai.onnx.ml, whose trees and linear
  // models keep their weights that way.
  void ReadAttribute(WireRange message, const std::string& value, OnnxNode& node) {
    using Field = OnnxAttributeField;
    const std::string name = NameIn(message);
    const bool is_constant = node.op == "Constant";
    const bool is_weight = node.domain == "ai.onnx.ml";
    wire_.Charge(value.size());
    const OnnxOwner owner = {value, is_constant ? "" : "/" + name, !is_weight};
    int items = 0;
    const auto item = [&] { return OnnxOwner{value, Cat(owner.suffix, '.', items++), !is_weight}; };
    std::map<std::uint64_t, RepeatedField> numbers;
    std::int64_t strings = 0;
    wire_.ForEach(message, [&](const WireField& field) {
      const std::uint64_t number = field.number;
      if (number == Field::kInt) node.integers[name] = wire_.Integer(field);
      if (number == Field::kGraph || number == Field::kGraphs) Queue(field, scope_);
      if (number == Field::kTensor) Add(ReadOnnxTensor(wire_, wire_.Content(field)), owner);
      if (number == Field::kTensors) Add(ReadOnnxTensor(wire_, wire_.Content(field)), item());
      if (number == Field::kSparseTensor) ReadSparse(wire_.Content(field), owner);
      if (number == Field::kSparseTensors) ReadSparse(wire_.Content(field), item());
      if (number == Field::kString || number == Field::kStrings) ++strings;
      const bool is_list = number == Field::kFloats || number == Field::kInts;
      const bool is_single = number == Field::kFloat || number == Field::kInt;
      if (is_constant ? is_list || is_single : is_list && is_weight) {
        const bool is_float = number == Field::kFloat || number == Field::kFloats;
        const RepeatedField empty = {message, number,
                                     is_float ? WireType::kFixed32 : WireType::kVarint};
        numbers.try_emplace(number, empty).first->second.Add(wire_, field);
      }
    });
    for (const auto& [number, field] : numbers) AddNumbers(field, number >= Field::kFloats, owner);
    if (is_constant && strings > 0) Add({.type = kOnnxString, .shape = Shape{strings}}, owner);
  }

  // It is listed as its three parts, which can be read. An initializer has no owner.
  void ReadSparse(WireRange message, std::optional<OnnxOwner> owner) {
    std::optional<OnnxTensor> values;
    std::optional<OnnxTensor> indices;
    RepeatedField dims = {message, 3};
    wire_.ForEach(message, [&](const WireField& field) {
      if (field.number == 1) values = ReadOnnxTensor(wire_, wire_.Content(field));
      if (field.number == 2) indices = ReadOnnxTensor(wire_, wire_.Content(field));
      if (field.number == dims.number) dims.Add(wire_, field);
    });
    if (!values) wire_.RefuseAsDamaged(message.begin, "a sparse tensor has no values");
    if (!owner) Define(owner.emplace(OnnxOwner{values->name}).value);
    const auto part = [&](std::string_view name) {
      return OnnxOwner{owner->value, Cat(owner->suffix, name), owner->is_constant};
    };
    Add(std::move(*values), part(".values"));
    if (indices) Add(std::move(*indices), part(".indices"));
    AddNumbers(dims, true, part(".dims"));
  }

  void AddNumbers(RepeatedField field, bool is_list, const OnnxOwner& owner) {
    field.CountExactly(wire_);
    OnnxTensor tensor = {.type = field.type == WireType::kVarint ? kOnnxInt64 : kOnnxFloat};
    if (is_list) tensor.shape.push_back(field.most);
    tensor.typed = field;
    Add(std::move(tensor), owner);
  }

  void Add(OnnxTensor tensor, const OnnxOwner& owner) {
    RequireWithinLimit(path(), "the tensor count", contents_.tensors.size() + 1, wire_.options(),
                       kMaxTensors);
    wire_.Charge(sizeof(OnnxTensor) + owner.value.size() + owner.suffix.size());
    tensor.is_constant = owner.is_constant;
    contents_.tensors.push_back(std::move(tensor));
    owners_.push_back(owner);
  }

  // The first field of an attribute, a function and a value's description.
  std::string NameIn(WireRange message) {
    std::string name;
    wire_.Charge(sizeof name);
    wire_.ForEach(message, [&](const WireField& field) {
      if (field.number == 1) name = wire_.Text(field);
    });
    return name;
  }

  // Each value has one source, so what is made of a tensor forms a tree.
  std::string Define(const std::string& name) {
    if (name.empty()) return name;
    std::string flattened = name;
    for (int& count = name_counts_[name]; count++ > 0;) {
      flattened = Cat(name, '#', count);
      if (name_counts_.try_emplace(flattened, 1).second) break;
    }
    if (!scope_->names.try_emplace(name, flattened).second) {
      wire_.region().Fail(Cat("the graph gives two values the name ", Quoted(name)));
    }
    return flattened;
  }

  std::string Flattened(const std::string& name) {
    if (name.empty()) return name;
    for (const OnnxScope* scope = scope_; scope != nullptr; scope = scope->parent) {
      if (const auto found = scope->names.find(name); found != scope->names.end()) {
        return found->second;
      }
    }
    contents_.undefined.push_back(name);
    return "";
  }

  const Path& path() const { return wire_.region().file->path(); }

  WireReader wire_;
  OnnxContents contents_;
  std::deque<OnnxScope> scopes_;
  OnnxScope* scope_ = nullptr;
  std::vector<OnnxOwner> owners_;  // Of the tensors of `scope_`.
  std::unordered_map<std::string, int> name_counts_;
};

}  // namespace

const std::string& OnnxNode::Input(std::size_t slot) const { return ItemOrEmpty(inputs, slot); }
const std::string& OnnxNode::Output() const { return ItemOrEmpty(outputs, 0); }

std::int64_t OnnxNode::Integer(std::string_view attribute, std::int64_t fallback) const {
  const auto found = integers.find(attribute);
  return found == integers.end() ? fallback : found->second;
}

OnnxContents ReadOnnxContents(const FilePtr& file, const OpenOptions& options) {
  return OnnxContentsReader(file, options).Run();
}

}  // namespace ckptest::detail
