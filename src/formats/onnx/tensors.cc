#include "formats/onnx/tensors.h"

#include <algorithm>
#include <string_view>

#include "dtypes/dtype_table.h"
#include "formats/limits.h"
#include "formats/stored_array.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

enum OnnxTensorField : std::uint8_t {
  kOnnxDims = 1,
  kOnnxDataType = 2,
  kOnnxSegment = 3,
  kOnnxFloatData = 4,
  kOnnxInt32Data = 5,
  kOnnxInt64Data = 7,
  kOnnxTensorName = 8,
  kOnnxRawData = 9,
  kOnnxDoubleData = 10,
  kOnnxUint64Data = 11,
  kOnnxExternalData = 13,
  kOnnxDataLocation = 14,
};

struct OnnxType {
  DType dtype = DType::kUnknown;
  int bits = 0;  // Of one element.
  OnnxTensorField field = kOnnxInt32Data;
  std::string_view widened = {};  // The name of a type that is narrower than `dtype`.
};

OnnxType OnnxTypeOf(std::int64_t id) {
  using enum DType;
  static constexpr OnnxType kById[] = {
      {},
      {kF32, 32, kOnnxFloatData},
      {kU8, 8},
      {kI8, 8},
      {kU16, 16},
      {kI16, 16},
      {kI32, 32},
      {kI64, 64, kOnnxInt64Data},
      {},  // Strings.
      {kBOOL, 8},
      {kF16, 16},
      {kF64, 64, kOnnxDoubleData},
      {kU32, 32, kOnnxUint64Data},
      {kU64, 64, kOnnxUint64Data},
      {kC64, 64, kOnnxFloatData},
      {kC128, 128, kOnnxDoubleData},
      {kBF16, 16},
      {kF8_E4M3, 8},
      {kF8_E4M3FNUZ, 8},
      {kF8_E5M2, 8},
      {kF8_E5M2FNUZ, 8},
      {kU8, 4, kOnnxInt32Data, "U4"},
      {kI8, 4, kOnnxInt32Data, "I4"},
      {kF4, 4},
      {kF8_E8M0, 8},
      {kU8, 2, kOnnxInt32Data, "U2"},
      {kI8, 2, kOnnxInt32Data, "I2"},
      {kF6_E2M3, 6},
      {kF6_E3M2, 6},
  };
  return id >= 0 && id < std::ssize(kById) ? kById[id] : OnnxType{};
}

void ReadOnnxDims(WireReader& wire, const WireField& field, Shape& shape) {
  WireRange run =
      field.type == WireType::kBytes ? field.content : wire.Content(field, WireType::kVarint);
  while (run.size() > 0) {
    shape.push_back(static_cast<std::int64_t>(wire.NextNumber(run)));
    RequireWithinLimit(wire.region().file->path(), "the rank of a tensor", shape.size(),
                       wire.options(), kMaxRank);
  }
}

void AddOnnxTypedData(const WireReader& wire, const WireField& field, RepeatedField& typed) {
  if (typed.most > 0 && typed.number != field.number) {
    wire.RefuseAsDamaged(field.content.begin, "a tensor has values of two types");
  }
  typed.number = field.number;
  typed.type = field.number == kOnnxFloatData    ? WireType::kFixed32
               : field.number == kOnnxDoubleData ? WireType::kFixed64
                                                 : WireType::kVarint;
  typed.Add(wire, field);
}

// Why it is listed but cannot be read, or nothing.
std::string WhyOnnxTensorIsUnread(const OnnxTensor& tensor, const OnnxType& type) {
  if (tensor.type == kOnnxString) return "a tensor of strings";
  if (type.bits == 0) return Cat("of ONNX's type ", tensor.type);
  if (tensor.is_segment) return "a segment of a tensor";
  if (!StorageBytes(type.dtype, tensor.shape)) return "narrow floats that end within a byte";
  if (type.bits == 6 && tensor.typed.most > 0) return "6-bit floats that are not raw data";
  return "";
}

Region OnnxTypedValues(const OnnxTensor& tensor, const OnnxType& type, const Region& model) {
  const RepeatedField& typed = tensor.typed;
  const std::string what = "tensor " + Quoted(tensor.name);
  // One number is half of a complex element, or a whole byte of narrow ones.
  const int width = std::max(type.bits / 8 / Info(type.dtype).values_per_element(), 1);
  const std::int64_t count = OnnxRawBytes(tensor).value() / width;
  if (count < typed.fewest || count > typed.most) {
    model.Fail(Cat(what, " holds ", count > typed.most ? "fewer" : "more",
                   " values than its shape ", ShapeText(tensor.shape), " needs"));
  }
  if (typed.only_run && typed.type != WireType::kVarint) {
    return model.Slice(typed.only_run->begin, typed.only_run->size());
  }
  return model.DecodedAs(RepeatedBytes(model.file, typed, count, width, what));
}

}  // namespace

OnnxTensor ReadOnnxTensor(WireReader& wire, WireRange message) {
  OnnxTensor tensor = {.typed = RepeatedField{message}};
  std::vector<WirePair> external;
  bool is_external = false;
  wire.ForEach(message, [&](const WireField& field) {
    switch (field.number) {
      case kOnnxDims:
        return ReadOnnxDims(wire, field, tensor.shape);
      case kOnnxFloatData:
      case kOnnxInt32Data:
      case kOnnxInt64Data:
      case kOnnxDoubleData:
      case kOnnxUint64Data:
        return AddOnnxTypedData(wire, field, tensor.typed);
      case kOnnxExternalData:
        wire.Charge(sizeof(WirePair));
        return external.push_back(ReadWirePair(wire, field));
      default:
        if (field.number == kOnnxDataType) tensor.type = wire.Integer(field);
        if (field.number == kOnnxSegment) tensor.is_segment = true;
        if (field.number == kOnnxTensorName) tensor.name = wire.Text(field);
        if (field.number == kOnnxRawData) tensor.raw = wire.Content(field);
        if (field.number == kOnnxDataLocation) is_external = wire.Integer(field) == 1;
    }
  });
  if (is_external) tensor.external = std::move(external);
  RequireSoundShape(tensor.shape, wire.region(), tensor.name, wire.options());
  const auto refuse = [&](std::string_view cause) {
    wire.RefuseAsDamaged(message.begin, Cat("tensor ", Quoted(tensor.name), cause));
  };
  const bool has_raw = tensor.raw && tensor.raw->size() > 0;
  if (tensor.type <= 0) refuse(" has no type");
  if (has_raw + (tensor.typed.most > 0) + is_external > 1) refuse(" has its values in two places");
  if (const OnnxType type = OnnxTypeOf(tensor.type);
      tensor.typed.most > 0 && type.bits > 0 && tensor.typed.number != type.field) {
    refuse(Cat(" is ", Name(type.dtype), ", but holds values of another type"));
  }
  return tensor;
}

std::optional<std::int64_t> OnnxRawBytes(const OnnxTensor& tensor) {
  const int bits = OnnxTypeOf(tensor.type).bits;
  if (bits == 0) return std::nullopt;
  const std::int64_t count = ElementCount(tensor.shape).value();
  return bits % 8 == 0 ? count * (bits / 8) : (count * bits + 7) / 8;
}

TensorData OnnxTensorData(const OnnxTensor& tensor, const Region& model,
                          const std::optional<Region>& external) {
  const OnnxType type = OnnxTypeOf(tensor.type);
  if (const std::string why = WhyOnnxTensorIsUnread(tensor, type); !why.empty()) {
    return UnsupportedTensor(type.dtype, tensor.shape, model, tensor.name, why);
  }
  Region values = external     ? *external
                  : tensor.raw ? model.Slice(tensor.raw->begin, tensor.raw->size())
                               : OnnxTypedValues(tensor, type, model);
  if (const std::int64_t needed = OnnxRawBytes(tensor).value(); values.size() != needed) {
    model.Fail(Cat("tensor ", Quoted(tensor.name), " has ", Count(values.size(), "byte"),
                   ", but its type and its shape ", ShapeText(tensor.shape), " need ",
                   Count(needed)));
  }
  if (!type.widened.empty()) {
    values = values.DecodedAs(WidenedIntegers(values.bytes, ElementCount(tensor.shape).value(),
                                              type.bits, type.dtype == DType::kI8));
  }
  TensorData data = {.dtype = type.dtype, .shape = tensor.shape, .bytes = values.bytes};
  data.encoding = type.widened;
  Origin& origin = data.origin.emplace();
  origin.file = values.file;
  origin.offset = values.offset;
  return data;
}

}  // namespace ckptest::detail
