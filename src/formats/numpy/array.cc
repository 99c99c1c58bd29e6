#include "formats/numpy/array.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <utility>

#include "dtypes/dtype_table.h"
#include "formats/expansion.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// NumPy 1 has these in numpy.core, and NumPy 2 in numpy._core.
bool IsNumpyCall(pickle::Value value, std::string_view function) {
  return value.class_name().starts_with("numpy.") && value.class_name().ends_with(function);
}

std::string_view NumpyKindName(char kind) {
  switch (kind) {
    case 'f':
      return "float";
    case 'i':
      return "int";
    case 'u':
      return "uint";
    case 'c':
      return "complex";
    default:
      return "";
  }
}

// What ndarray.__setstate__ takes: (1, shape, dtype, in Fortran order, data).
bool IsArrayState(pickle::Value value) {
  using pickle::Kind;
  return value.is(Kind::kTuple) && value[0].integer() == 1 && IsPickledDType(value[2]) &&
         value[1].is(Kind::kTuple) && value[3].is(Kind::kBool) &&
         (value[4].is(Kind::kList) || value[4].is(Kind::kText) || value[4].is_long() ||
          IsByteString(value[4]));
}

// A reducer may keep the state anywhere, so it is known by its form, and stands for the array
// wherever it lies. dill keeps it in an argument.
pickle::Value StateOfPickledArray(pickle::Value value) {
  if (value.is(pickle::Kind::kTuple)) return value;
  const std::string_view function = value.class_name();
  const bool by_dill = function.starts_with("dill.") && function.ends_with("._create_array");
  return by_dill ? value.arguments()[2] : value.state();
}

struct PickledArrayParts {
  pickle::Value shape;
  pickle::Value dtype;
  pickle::Value data;
  bool fortran_order;
  pickle::Value axis_order = {};  // For data that is in neither order.
};

PickledArrayParts PartsOfPickledArray(pickle::Value value) {
  if (IsNumpyCall(value, "._frombuffer")) {
    const pickle::Value arguments = value.arguments();
    return {arguments[2], arguments[1], arguments[0], arguments[3].text() == "F", arguments[4]};
  }
  const pickle::Value state = StateOfPickledArray(value);
  return {state[1], state[2], state[4], state[3].is_true()};
}

// Protocol 5 writes a permuted array in the order of its memory, with the way back.
void RestoreAxisOrder(const Shape& order, StoredArray& array) {
  const StoredArray stored = array;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    array.shape[axis] = stored.shape[order[axis]];
    array.strides[axis] = stored.strides[order[axis]];
  }
}

bool IsAxisOrder(Shape order, std::size_t rank) {
  std::sort(order.begin(), order.end());
  return order.size() == rank && std::adjacent_find(order.begin(), order.end()) == order.end() &&
         (order.empty() || (order.front() == 0 && order.back() == std::ssize(order) - 1));
}

}  // namespace

NumpyType ParseNumpyDescriptor(std::string_view descriptor) {
  NumpyType type = {.big_endian = descriptor.starts_with('>')};
  const std::string_view code =
      descriptor.substr(std::min(descriptor.find_first_not_of("<>|="), descriptor.size()));
  const char kind = code.empty() ? '\0' : code[0];
  std::uint16_t count = 0;
  const char* end = code.data() + code.size();
  const bool plain = !code.empty() && std::from_chars(code.data() + 1, end, count).ptr == end;
  if (plain)
    type.element = ElementTypeNamed(code == "b1" ? "bool" : Cat(NumpyKindName(kind), count * 8));
  if (type.element.dtype != DType::kUnknown) return type;

  type.element.bytes = kind == 'U' ? 4 * count : kind == 'O' ? 0 : count;
  type.unsupported = "an array of NumPy's dtype " + Quoted(descriptor);
  if (kind == 'O') type.unsupported = "an array of Python objects";
  if (code == "V1" || code == "V2" || code == "f1") {
    type.unsupported += ", which is how bfloat16 and float8 lose their type; save it as float32";
  }
  return type;
}

StoredArray NumpyArray(const NumpyType& type, Shape shape, bool fortran_order, Region data,
                       const Region& where, std::string_view name, const OpenOptions& options) {
  RequireSoundShape(shape, where, name, options);
  const std::int64_t count = ElementCount(shape).value();
  const std::int64_t bytes = SaturatingProduct(count, type.element.bytes);
  if (bytes > data.size()) {
    where.Fail(Cat("truncated: tensor ", Quoted(name), " of shape ", ShapeText(shape), " lacks ",
                   Count(bytes - data.size()), " of its ", Count(bytes, "byte")));
  }
  if (bytes < data.size() && type.unsupported.empty()) {
    where.Fail(Cat("trailing bytes: tensor ", Quoted(name), " of shape ", ShapeText(shape),
                   " takes ", Count(bytes, "byte"), ", and ", Count(data.size() - bytes),
                   " more follow"));
  }
  std::vector<std::int64_t> strides(shape.size());
  if (count > 0) {
    strides = RowMajorStrides(fortran_order ? Shape(shape.rbegin(), shape.rend()) : shape);
    if (fortran_order) std::reverse(strides.begin(), strides.end());
  }
  return {.type = type.element,
          .shape = std::move(shape),
          .storage = std::move(data),
          .strides = std::move(strides),
          .big_endian = type.big_endian,
          .unsupported = type.unsupported};
}

bool IsPickledArray(pickle::Value value) {
  return (IsNumpyCall(value, "._reconstruct") || IsNumpyCall(value, "._frombuffer") ||
          IsNumpyCall(value, "._mareconstruct") || IsArrayState(StateOfPickledArray(value))) &&
         !ItemsOfObjectArray(value);
}

std::optional<pickle::Value> ItemsOfObjectArray(pickle::Value value) {
  const pickle::Value state = StateOfPickledArray(value);
  if (!state[4].is(pickle::Kind::kList)) return std::nullopt;
  if (!IsNumpyCall(value, "._reconstruct") && !IsArrayState(state)) return std::nullopt;
  return state[4];
}

std::vector<pickle::Value> AttachmentsOfPickledArray(pickle::Value value) {
  const pickle::Value state = StateOfPickledArray(value);
  if (!IsArrayState(state)) return {value.state()};
  const auto added = state.items().subspan(5);
  std::vector<pickle::Value> attachments = {pickle::Value::Tuple(added)};
  if (value.is(pickle::Kind::kTuple)) return attachments;
  if (state.identity() == value.state().identity()) {
    attachments.push_back(value.arguments());
  } else {
    attachments.insert(attachments.end(),
                       {value.arguments()[1], value.arguments()[3], value.state()});
  }
  return attachments;
}

pickle::Value DataOfPickledArray(pickle::Value value) { return PartsOfPickledArray(value).data; }

StoredArray ReadPickledArray(const pickle::Pickle& pickle, pickle::Value value,
                             std::string_view name, const OpenOptions& options) {
  constexpr std::int64_t kAnyRank = std::numeric_limits<std::int64_t>::max();
  const PickledArrayParts parts = PartsOfPickledArray(value);
  const auto shape = parts.shape.AsShape(kAnyRank);
  const auto data = StringContent(pickle, parts.data);
  const auto order = parts.axis_order.AsShape(options.max_rank);
  if (!shape || !data ||
      (!parts.axis_order.is(pickle::Kind::kNone) &&
       !(order && IsAxisOrder(*order, shape->size())))) {
    pickle.source.Fail(Cat("the NumPy array ", Quoted(name), " is malformed"));
  }
  StoredArray array = NumpyArray(PickledNumpyType(parts.dtype), *shape, parts.fortran_order, *data,
                                 pickle.source, name, options);
  if (order) RestoreAxisOrder(*order, array);
  if (IsNumpyCall(value, "._mareconstruct")) array.unsupported = "a masked array";
  return array;
}

bool IsPickledScalar(pickle::Value value) { return IsNumpyCall(value, "multiarray.scalar"); }

bool IsPickledDType(pickle::Value value) { return value.class_name() == "numpy.dtype"; }

NumpyType PickledNumpyType(pickle::Value dtype) {
  constexpr std::string_view kMlDtypes = "ml_dtypes.";
  const std::string_view code = dtype.arguments()[0].text().substr(0, 64);
  const std::string_view byte_order = dtype.state()[1].text().substr(0, 1);
  if (code.starts_with(kMlDtypes)) {
    const ElementType element = ElementTypeNamed(code.substr(kMlDtypes.size()));
    if (element.dtype != DType::kUnknown) return {element, byte_order == ">"};
  }
  return ParseNumpyDescriptor(Cat(byte_order, code));
}

}  // namespace ckptest::detail
