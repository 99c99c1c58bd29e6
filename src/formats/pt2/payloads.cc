#include "formats/pt2/payloads.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include "formats/json_text.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using nlohmann::json;

constexpr std::int64_t kStridedLayout = 7;

// clang-format off
constexpr std::pair<std::int64_t, std::string_view> kScalarTypes[] = {
    {1, "uint8"}, {2, "int8"}, {3, "int16"}, {4, "int32"}, {5, "int64"}, {6, "float16"},
    {7, "float32"}, {8, "float64"}, {9, "complex32"}, {10, "complex64"}, {11, "complex128"},
    {12, "bool"}, {13, "bfloat16"}, {28, "uint16"}, {29, "float8_e4m3fn"}, {30, "float8_e5m2"},
    {31, "float8_e4m3fnuz"}, {32, "float8_e5m2fnuz"}, {33, "float8_e8m0fnu"}, {34, "uint32"},
    {35, "uint64"},
};
// clang-format on

ElementType TypeOfScalarCode(std::int64_t code) {
  for (const auto& [known, name] : kScalarTypes) {
    if (known == code) return ElementTypeNamed(name);
  }
  return {};
}

class PayloadParser {
 public:
  PayloadParser(const std::string& name, const Region& where) : name_(name), where_(where) {}

  Pt2Payload Parse(const json& entry) const {
    const json& file = Field(entry, "path_name");
    const json& pickled = Field(entry, "use_pickle");
    if (!file.is_string()) Malformed("path_name");
    if (!pickled.is_boolean()) Malformed("use_pickle");
    Pt2Payload payload = {name_, file.get<std::string>(), {}};
    if (!pickled.get<bool>()) payload.array = Array(Field(entry, "tensor_meta"));
    return payload;
  }

 private:
  StoredArray Array(const json& meta) const {
    const std::int64_t code = Integer(meta, "dtype");
    StoredArray array = {.type = TypeOfScalarCode(code),
                         .shape = Integers(meta, "sizes"),
                         .offset = Integer(Field(meta, "storage_offset"), "as_int"),
                         .strides = Integers(meta, "strides")};
    if (array.type.dtype == DType::kUnknown) array.unsupported = Cat("of the unknown type ", code);
    if (Integer(meta, "layout") != kStridedLayout) array.unsupported = "not a dense tensor";
    return array;
  }

  const json& Field(const json& object, std::string_view key) const {
    const auto found = object.find(key);
    if (found == object.end()) Malformed(key);
    return *found;
  }

  std::int64_t Integer(const json& object, std::string_view key) const {
    const json& number = Field(object, key);
    if (!number.is_number_unsigned() ||
        std::cmp_greater(number.get<std::uint64_t>(), std::numeric_limits<std::int64_t>::max())) {
      Malformed(key);
    }
    return number.get<std::int64_t>();
  }

  Shape Integers(const json& object, std::string_view key) const {
    const json& items = Field(object, key);
    if (!items.is_array()) Malformed(key);
    Shape numbers;
    for (const json& item : items) numbers.push_back(Integer(item, "as_int"));
    return numbers;
  }

  [[noreturn]] void Malformed(std::string_view key) const {
    where_.Fail(Cat("tensor ", Quoted(name_), " has a missing or malformed ", Quoted(key)));
  }

  const std::string& name_;
  const Region& where_;
};

}  // namespace

std::vector<Pt2Payload> ParsePt2Payloads(std::string_view text, const Region& where,
                                         const OpenOptions& options) {
  const json parsed = ParseJson(text, where.file->path(), options);
  const auto config = parsed.find("config");
  if (config == parsed.end() || !config->is_object()) where.Fail("it lacks the object \"config\"");
  std::vector<Pt2Payload> payloads;
  for (const auto& entry : config->items()) {
    payloads.push_back(PayloadParser(entry.key(), where).Parse(entry.value()));
  }
  std::stable_sort(payloads.begin(), payloads.end(), [](const auto& left, const auto& right) {
    return std::forward_as_tuple(left.file.size(), left.file) <
           std::forward_as_tuple(right.file.size(), right.file);
  });
  return payloads;
}

}  // namespace ckptest::detail
