#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

#include "dtypes/dtype_table.h"
#include "dtypes/exact_value.h"
#include "formats/numpy/array.h"
#include "formats/pytorch/children.h"
#include "formats/pytorch/contents.h"
#include "text/text.h"
#include "text/unicode.h"

namespace ckptest::detail {
namespace {

using nlohmann::json;
using pickle::Kind;
using pickle::Value;

json BytesAsJson(const std::string& bytes) { return json::binary({bytes.begin(), bytes.end()}); }

json BigIntAsJson(std::string_view digits) {
  std::uint64_t number = 0;
  const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return parsed.ec == std::errc() ? json(number) : json(digits);
}

// NumPy's strings are UTF-32.
json NumpyTextAsJson(std::string_view bytes) {
  std::u32string text;
  for (; bytes.size() >= 4; bytes.remove_prefix(4)) {
    text += static_cast<char32_t>(LittleEndianValue(bytes.substr(0, 4)));
  }
  return ValidUtf8(Utf32ToUtf8(text));
}

json NumpyScalarAsJson(const pickle::Pickle& pickle, Value scalar) {
  const Value dtype = scalar.arguments()[0];
  const NumpyType type = PickledNumpyType(dtype);
  const std::string bytes = LoadString(pickle, scalar.arguments()[1]);
  if (dtype.arguments()[0].text().starts_with('U')) return NumpyTextAsJson(bytes);
  if (!type.unsupported.empty() || std::ssize(bytes) != type.element.bytes)
    return BytesAsJson(bytes);

  const auto raw = std::as_bytes(std::span(bytes));
  const Region storage = pickle.source.DecodedAs(OwnedBytes(std::vector(raw.begin(), raw.end())));
  const Bytes fixed =
      LayoutOf({.type = type.element, .storage = storage, .big_endian = type.big_endian}).storage;
  const std::string little = ReadString(*fixed, 0, fixed->size());
  const DTypeInfo& info = Info(type.element.dtype);
  ExactValue values[2] = {};
  Decode(info.dtype, std::as_bytes(std::span(little)).data(),
         std::span(values).first(info.block_values));
  if (info.kind == DTypeKind::kBool) return values[0] != 0;
  if (info.kind == DTypeKind::kComplex)
    return json::array({values[0].nearest(), values[1].nearest()});
  if (info.kind != DTypeKind::kInteger) return values[0].nearest();
  return values[0] < 0 ? json(values[0].As<std::int64_t>()) : json(values[0].As<std::uint64_t>());
}

json ObjectAsJson(const pickle::Pickle& pickle, Value object) {
  const Value arguments = object.arguments();
  if (IsByteString(object)) return BytesAsJson(LoadString(pickle, object));
  if (IsPickledScalar(object)) return NumpyScalarAsJson(pickle, object);
  std::string text(arguments[0].text());
  if (IsPathObject(object)) {
    const char separator = object.class_name().ends_with("WindowsPath") ? '\\' : '/';
    for (std::size_t i = 1; i < arguments.items().size(); ++i) {
      if (!text.ends_with(separator)) text += separator;
      text += arguments[i].text();
    }
  } else if (const auto device_index = arguments[1].integer();
             device_index && object.class_name() == "torch.device") {
    text += Cat(':', *device_index);
  }
  return ValidUtf8(text);
}

json PlainValueAsJson(const pickle::Pickle& pickle, Value value) {
  switch (value.kind()) {
    case Kind::kBool:
      return value.is_true();
    case Kind::kInt:
      return value.integer().value_or(0);
    case Kind::kFloat:
      return value.real();
    case Kind::kBigInt:
      return BigIntAsJson(value.text());
    case Kind::kGlobal:
      return ValidUtf8(value.text());
    case Kind::kText:
    case Kind::kLongText:
      return ValidUtf8(LoadString(pickle, value));
    case Kind::kBytes:
    case Kind::kLongBytes:
      return BytesAsJson(LoadString(pickle, value));
    case Kind::kObject:
      return ObjectAsJson(pickle, value);
    default:
      return nullptr;
  }
}

class PlainValueCollector final : public TreeVisitor {
 public:
  explicit PlainValueCollector(const SavedObject& saved) : saved_(saved) {}

  void OnPlain(const TreePlace& place, Value value) override {
    if (place.in_metadata) Add(place.key, PlainValueAsJson(saved_.pickle, value));
  }
  void OnTensor(const TreePlace& place, Value) override {
    if (place.in_metadata) AddTensors();
  }
  void Enter(const TreePlace& place, bool is_array) override {
    open_.push_back(
        {std::string(place.key), is_array ? json::array() : json::object(), place.in_metadata});
  }
  void Leave() override {
    Container container = std::move(open_.back());
    open_.pop_back();
    if (!container.in_metadata) return;
    if (container.has_tensors && !container.has_plain_values) return AddTensors();
    Add(container.key, std::move(container.value));
  }

  std::optional<json> result;

 private:
  struct Container {
    std::string key;
    json value;
    bool in_metadata;
    bool has_tensors = false;
    bool has_plain_values = false;
  };

  void Add(std::string_view key, json value) {
    if (open_.empty()) {
      result.emplace(std::move(value));
      return;
    }
    Container& parent = open_.back();
    parent.has_plain_values = true;
    if (parent.value.is_array()) {
      parent.value.push_back(std::move(value));
    } else {
      parent.value[ValidUtf8(key)] = std::move(value);
    }
  }

  void AddTensors() {
    if (open_.empty()) return;
    open_.back().has_tensors = true;
    if (open_.back().value.is_array()) open_.back().value.push_back(nullptr);
  }

  const SavedObject& saved_;
  std::vector<Container> open_;
};

}  // namespace

std::optional<json> PlainValues(const SavedObject& saved, const OpenOptions& options,
                                WalkBudget& budget) {
  PlainValueCollector collector(saved);
  WalkSavedObject(saved, {}, options, budget, collector);
  return std::move(collector.result);
}

}  // namespace ckptest::detail
