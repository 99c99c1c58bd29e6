#include "formats/pytorch/rebuild.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "dtypes/dtype_table.h"
#include "formats/expansion.h"
#include "formats/numpy/array.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using pickle::Kind;
using pickle::Value;

// The last part of a name in the torch package: "_rebuild_tensor_v2". Empty for other names.
std::string_view TorchFunctionName(std::string_view qualified) {
  return qualified.starts_with("torch.") ? qualified.substr(qualified.rfind('.') + 1) : "";
}

struct RebuildCall {
  Value value;  // Unless the call is spelled out in another's arguments.
  std::string_view function;
  Value arguments;
  Value attributes;
};

bool WrapsItsFirstArgument(std::string_view function) {
  return function.starts_with("_rebuild_parameter") || function == "Parameter" ||
         function.starts_with("_rebuild_device_tensor") || function == "_rebuild_xla_tensor";
}

// Looks through parameters, subclasses and devices, and shows each of them to `on_wrapper`, with
// the position of its first argument after the tensor.
template <class OnWrapper>
RebuildCall InnermostRebuild(Value value, const OnWrapper& on_wrapper) {
  constexpr int kMostWrappers = 8;
  RebuildCall call = {value, TorchFunctionName(value.class_name()), value.arguments(), {}};
  for (int i = 0; i < kMostWrappers; ++i) {
    const Value first = call.arguments[0];
    if (call.function.starts_with("_rebuild_from_type")) {
      on_wrapper(call, 3);
      call = {{}, TorchFunctionName(first.text()), call.arguments[2], call.arguments[3]};
    } else if (WrapsItsFirstArgument(call.function)) {
      on_wrapper(call, 1);
      call = {first, TorchFunctionName(first.class_name()), first.arguments(), {}};
    } else {
      break;
    }
  }
  return call;
}

RebuildCall InnermostRebuild(Value value) {
  return InnermostRebuild(value, [](const RebuildCall&, std::size_t) {});
}

bool IsDenseRebuild(std::string_view function) {
  return function == "_rebuild_tensor_v2" || function == "_rebuild_tensor_v3" ||
         function == "_rebuild_tensor";
}

// Every tensor has an empty OrderedDict of hooks.
bool MayHoldValues(Value value) {
  if (value.is(Kind::kObject)) {
    return !value.arguments().items().empty() || !value.state().is(Kind::kNone) ||
           !value.object()->contents.is(Kind::kNone) || value.class_name().empty();
  }
  return !value.items().empty() || value.is(Kind::kPersistentId) || IsByteString(value);
}

template <class Number>
Bytes BytesOfNumber(Number number) {
  const auto raw = std::bit_cast<std::array<std::byte, sizeof(Number)>>(number);
  return OwnedBytes(std::vector(raw.begin(), raw.end()));
}

class TensorRebuilder {
 public:
  TensorRebuilder(const SavedObject& saved, std::string_view name, const OpenOptions& options)
      : saved_(saved), name_(name), options_(options) {}

  SavedTensor Rebuild(const RebuildCall& call) const {
    const std::string_view function = call.function;
    const Value arguments = call.arguments;
    if (IsPickledArray(call.value)) {
      return {ReadPickledArray(saved_.pickle, call.value, name_, options_), saved_.stem + ".pkl"};
    }
    if (call.value.is(Kind::kPersistentId)) return Checked(WholeStorage(call.value));
    if (function == "_rebuild_tensor_v3") return Dense(arguments, arguments[6], arguments[7]);
    if (IsDenseRebuild(function)) return Dense(arguments, {}, arguments[6]);
    if (call.value.is(Kind::kFloat)) {
      return Scalar("float32", BytesOfNumber(static_cast<float>(call.value.real())));
    }
    if (const auto number = call.value.integer()) return Scalar("int64", BytesOfNumber(*number));
    if (function == "_rebuild_qtensor") {
      return Unreadable({}, arguments[2], "one of PyTorch's quantised tensors; save t.dequantize()",
                        NotDense::kQuantised);
    }
    if (function == "_rebuild_sparse_tensor") return Sparse(arguments[1]);
    if (function == "_rebuild_meta_tensor_no_storage") {
      return Unreadable(TorchElementType(arguments[0]), arguments[1],
                        "on the meta device, so it was saved without values", NotDense::kMeta);
    }
    if (function == "_rebuild_wrapper_subclass") {
      return Unreadable(TorchElementType(arguments[1]), arguments[2],
                        Cat("a ", NameText(arguments[0].text()),
                            ", whose data is in the tensors named under it"));
    }
    if (function.starts_with("Uninitialized")) return Unreadable({}, {}, "not yet initialised");
    return Unreadable({}, {}, "made by the unknown function " + Quoted(function));
  }

 private:
  SavedTensor Scalar(std::string_view type, Bytes bytes) const {
    return {StoredArray{.type = ElementTypeNamed(type),
                        .storage = saved_.region.DecodedAs(std::move(bytes))},
            saved_.stem + ".pkl"};
  }

  // (storage, offset, size, stride, ...)
  SavedTensor Dense(Value arguments, Value dtype, Value flags) const {
    if (arguments[0].class_name() == "torch.storage._load_from_bytes") {
      return Unreadable({}, arguments[2], "pickled without torch.save");
    }
    SavedTensor tensor = WholeStorage(arguments[0]);
    StoredArray& array = tensor.array;
    const auto offset = arguments[1].integer();
    if (!offset) Malformed("offset");
    array.offset = *offset;
    array.shape = Integers(arguments[2], "size");
    array.strides = Integers(arguments[3], "stride");
    if (!dtype.is(Kind::kNone)) SetType(TorchElementType(dtype), dtype.text(), array);
    array.conjugated = flags.Find("conj").is_true();
    array.negated = flags.Find("neg").is_true();
    if (array.negated && array.type.bytes == 1 &&
        Info(array.type.dtype).kind != DTypeKind::kInteger) {
      array.unsupported = "a negated view of a type that cannot be negated";
    }
    return Checked(std::move(tensor));
  }

  SavedTensor WholeStorage(Value id) const {
    const auto reference = AsStorageReference(id.arguments());
    if (!id.is(Kind::kPersistentId) || !reference) Malformed("storage");
    StoredArray array = {.shape = {reference->count},
                         .storage = saved_.storages.at(reference->key),
                         .strides = {1},
                         .big_endian = saved_.big_endian};
    SetType(ElementTypeNamed(reference->type_name), reference->type_name, array);
    if (!reference->view.is(Kind::kNone)) NarrowToView(reference->view, array);
    return {std::move(array), Cat(saved_.stem, '/', reference->key), reference->key};
  }

  void NarrowToView(Value view, StoredArray& array) const {
    const std::int64_t first = view[1].integer().value_or(-1);
    const std::int64_t count = view[2].integer().value_or(-1);
    if (first < 0 || count < 0) Malformed("storage view");
    const std::int64_t begin = SaturatingProduct(first, array.type.bytes);
    const std::int64_t length = SaturatingProduct(count, array.type.bytes);
    if (!array.storage.Holds(begin, length)) Malformed("storage view");
    array.storage = array.storage.Slice(begin, length);
    array.shape = {count};
  }

  static void SetType(ElementType type, std::string_view type_name, StoredArray& array) {
    array.type = type;
    if (type.dtype == DType::kUnknown) array.unsupported = "of the type " + Quoted(type_name);
  }

  // COO is (indices, values, size, ...), and the compressed layouts have one more tensor of
  // indices.
  SavedTensor Sparse(Value data) const {
    const std::size_t values = IsSavedTensor(data[2]) ? 2 : 1;
    const auto storage = AsStorageReference(data[values].arguments()[0].arguments());
    return Unreadable(storage ? ElementTypeNamed(storage->type_name) : ElementType(),
                      data[values + 1], "sparse; save t.to_dense()", NotDense::kSparse);
  }

  SavedTensor Unreadable(ElementType type, Value size, std::string what_it_is,
                         std::optional<NotDense> not_dense = {}) const {
    Shape shape = size.is(Kind::kNone) ? Shape() : Integers(size, "size");
    return Checked({{.type = type,
                     .shape = std::move(shape),
                     .unsupported = std::move(what_it_is),
                     .not_dense = not_dense}});
  }

  SavedTensor Checked(SavedTensor tensor) const {
    const StoredArray& array = tensor.array;
    RequireSoundShape(array.shape, saved_.region, name_, options_);
    RequireSoundShape(LogicalShape(array.type.dtype, array.shape), saved_.region, name_, options_);
    if (array.unsupported.empty()) RequireWithinStorage(array, saved_.region, name_);
    return tensor;
  }

  Shape Integers(Value sequence, std::string_view what) const {
    auto integers = sequence.AsShape(std::numeric_limits<std::int64_t>::max());
    if (!integers) Malformed(what);
    if (std::ssize(*integers) > options_.max_rank) {
      RequireSoundShape(*integers, saved_.region, name_, options_);
    }
    return std::move(*integers);
  }

  [[noreturn]] void Malformed(std::string_view what) const {
    saved_.region.Fail(
        Cat("the pickle is damaged: tensor ", Quoted(name_), " has a malformed ", what));
  }

  const SavedObject& saved_;
  std::string_view name_;
  const OpenOptions& options_;
};

}  // namespace

bool IsSavedTensor(Value value) {
  if (value.is(Kind::kPersistentId)) return value.arguments()[0].text() == "storage";
  const std::string_view function = TorchFunctionName(value.class_name());
  return function.starts_with("_rebuild") || function.starts_with("Uninitialized") ||
         (function == "Parameter" && value.object()->called) || IsPickledArray(value);
}

SavedTensor RebuildTensor(const SavedObject& saved, Value value, std::string_view name,
                          const OpenOptions& options) {
  return TensorRebuilder(saved, name, options).Rebuild(InnermostRebuild(value));
}

std::int64_t InlineDataCost(Value value) {
  const Value innermost = InnermostRebuild(value).value;
  return IsPickledArray(innermost) ? StringCost(DataOfPickledArray(innermost)) : 0;
}

Value AttributesOfWrapper(Value value) {
  const RebuildCall call = InnermostRebuild(value);
  if (call.function != "_rebuild_wrapper_subclass") return {};
  return call.attributes.is(Kind::kNone) ? call.value.state() : call.attributes;
}

std::vector<Value> AttachmentsOfTensor(Value value) {
  constexpr std::size_t kMostArguments = 16;
  std::vector<Value> attachments;
  const auto add = [&](Value attachment) {
    if (MayHoldValues(attachment)) attachments.push_back(attachment);
  };
  const auto add_all_from = [&](const RebuildCall& call, std::size_t first_argument) {
    const auto all = call.arguments.items();
    const auto rest = all.subspan(std::min(first_argument, all.size()));
    if (rest.size() > kMostArguments) {
      add(Value::Tuple(rest));
    } else {
      std::for_each(rest.begin(), rest.end(), add);
    }
    if (call.function.starts_with("_rebuild_from_type")) add(call.arguments[1]);  // The class.
    add(call.value.state());
    if (call.value.is(Kind::kObject)) add(call.value.object()->contents);
  };
  const RebuildCall call = InnermostRebuild(value, add_all_from);
  if (IsDenseRebuild(call.function)) {
    add_all_from(call, 4);
  } else if (IsPickledArray(call.value)) {
    for (const Value& attachment : AttachmentsOfPickledArray(call.value)) add(attachment);
  } else {
    add_all_from(call, call.arguments.items().size());
  }
  return attachments;
}

ElementType TorchElementType(Value dtype) {
  return ElementTypeNamed(dtype.is(Kind::kGlobal) ? TorchFunctionName(dtype.text()) : "");
}

}  // namespace ckptest::detail
