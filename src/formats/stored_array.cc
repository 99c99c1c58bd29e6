#include "formats/stored_array.h"

#include <algorithm>
#include <span>
#include <utility>

#include "dtypes/dtype_table.h"
#include "formats/expansion.h"
#include "formats/limits.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// clang-format off
constexpr std::pair<std::string_view, ElementType> kNamedElementTypes[] = {
    {"float32", {DType::kF32, 4}}, {"bfloat16", {DType::kBF16, 2}}, {"float16", {DType::kF16, 2}},
    {"float64", {DType::kF64, 8}},
    {"int64", {DType::kI64, 8}}, {"int32", {DType::kI32, 4}}, {"int16", {DType::kI16, 2}},
    {"int8", {DType::kI8, 1}},
    {"uint64", {DType::kU64, 8}}, {"uint32", {DType::kU32, 4}}, {"uint16", {DType::kU16, 2}},
    {"uint8", {DType::kU8, 1}}, {"bool", {DType::kBOOL, 1}},
    {"complex32", {DType::kC32, 4}}, {"complex64", {DType::kC64, 8}},
    {"complex128", {DType::kC128, 16}},
    {"float8_e4m3fn", {DType::kF8_E4M3, 1}}, {"float8_e4m3fnuz", {DType::kF8_E4M3FNUZ, 1}},
    {"float8_e5m2", {DType::kF8_E5M2, 1}}, {"float8_e5m2fnuz", {DType::kF8_E5M2FNUZ, 1}},
    {"float8_e8m0fnu", {DType::kF8_E8M0, 1}}, {"float4_e2m1fn_x2", {DType::kF4, 1}},
    {"qint32", {DType::kUnknown, 4}}, {"qint8", {DType::kUnknown, 1}},
    {"quint8", {DType::kUnknown, 1}}, {"quint4x2", {DType::kUnknown, 1}},
    {"quint2x4", {DType::kUnknown, 1}},
};
// clang-format on

// What has to be done to each stored element.
struct ElementFix {
  std::size_t parts;  // Two for a complex element.
  std::size_t part_bytes;
  bool integer;
  bool swap;
  bool negate[2];

  bool needed() const { return swap || negate[0] || negate[1]; }

  void Apply(std::span<std::byte> elements) const {
    if (swap && part_bytes == 2) SwapEach<2>(elements);
    if (swap && part_bytes == 4) SwapEach<4>(elements);
    if (swap && part_bytes == 8) SwapEach<8>(elements);
    for (std::size_t part = 0; part < parts; ++part) {
      if (!negate[part]) continue;
      for (std::size_t at = part * part_bytes; at < elements.size(); at += parts * part_bytes) {
        Negate(elements.subspan(at, part_bytes));
      }
    }
  }

  template <std::size_t kBytes>
  static void SwapEach(std::span<std::byte> numbers) {
    for (std::size_t at = 0; at + kBytes <= numbers.size(); at += kBytes) {
      std::reverse(numbers.data() + at, numbers.data() + at + kBytes);
    }
  }

  void Negate(std::span<std::byte> number) const {
    if (!integer) {
      number.back() ^= std::byte{0x80};
      return;
    }
    unsigned carry = 1;
    for (std::byte& byte : number) {
      carry += std::to_integer<unsigned>(~byte);
      byte = static_cast<std::byte>(carry);
      carry >>= 8;
    }
  }
};

ElementFix FixOf(const StoredArray& array) {
  const DTypeKind kind = Info(array.type.dtype).kind;
  const std::size_t parts = kind == DTypeKind::kComplex ? 2 : 1;
  return {parts,
          array.type.bytes / parts,
          kind == DTypeKind::kInteger,
          array.big_endian && array.type.bytes > 1,
          {array.negated, parts == 2 && array.negated != array.conjugated}};
}

class FixedElements final : public ByteSource {
 public:
  FixedElements(Bytes stored, ElementFix fix) : stored_(std::move(stored)), fix_(fix) {}

  std::int64_t size() const override { return stored_->size(); }
  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<Cursor>(*this);
  }
  ReadPattern pattern() const override { return stored_->pattern(); }
  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override {
    stored_->Foretell(offset, length, forecast);
  }

 private:
  class Cursor final : public ByteCursor {
   public:
    explicit Cursor(const FixedElements& source)
        : stored_(source.stored_->OpenCursor()), fix_(source.fix_) {}

    void Read(std::int64_t offset, std::span<std::byte> out) override {
      stored_->Read(offset, out);
      fix_.Apply(out);
    }

   private:
    std::unique_ptr<ByteCursor> stored_;
    ElementFix fix_;
  };

  Bytes stored_;
  ElementFix fix_;
};

bool HasNoElements(const Shape& shape) { return std::count(shape.begin(), shape.end(), 0) > 0; }

}  // namespace

ElementType ElementTypeNamed(std::string_view name) {
  for (const auto& [known, type] : kNamedElementTypes) {
    if (known == name) return type;
  }
  return {};
}

Shape LogicalShape(DType dtype, Shape shape) {
  if (dtype != DType::kF4) return shape;
  if (shape.empty()) return {2};
  shape.back() = SaturatingProduct(shape.back(), 2);
  return shape;
}

void RequireSoundShape(const Shape& shape, const Region& where, std::string_view name,
                       const OpenOptions& options) {
  if (std::ssize(shape) > options.max_rank) {
    RequireWithinLimit(where.file->path(), "the rank of tensor " + Quoted(name), shape.size(),
                       options, kMaxRank);
  }
  if (!ElementCount(shape)) {
    where.Fail(Cat("tensor ", Quoted(name), " has the impossible shape ", ShapeText(shape)));
  }
}

void RequireWithinStorage(const StoredArray& array, const Region& where, std::string_view name) {
  const auto refuse = [&](std::string_view problem) {
    where.Fail(Cat("tensor ", Quoted(name), ' ', problem, " (shape ", ShapeText(array.shape),
                   ", strides ", ShapeText(array.strides), ", offset ", array.offset, ")"));
  };
  if (array.strides.size() != array.shape.size()) refuse("lacks one stride for each axis");
  if (HasNoElements(array.shape)) return;
  if (array.offset < 0) refuse("starts before its storage");
  std::int64_t last = array.offset;
  for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
    if (array.strides[axis] < 0) refuse("has a negative stride");
    last = SaturatingSum(last, SaturatingProduct(array.shape[axis] - 1, array.strides[axis]));
  }
  const std::int64_t held = array.storage.size() / array.type.bytes;
  if (last >= held) {
    refuse(Cat("runs past the end of its storage: it needs ",
               Count(SaturatingSum(last, 1), "element"), ", and the storage has ", Count(held)));
  }
}

StridedLayout LayoutOf(const StoredArray& array) {
  if (HasNoElements(array.shape)) {
    return {array.storage.bytes, 0, std::vector<std::int64_t>(array.shape.size())};
  }
  StridedLayout layout = {array.storage.bytes, array.offset, array.strides};
  // An axis of length 1 may have any stride, even one that would overflow a product.
  const std::vector<std::int64_t> row_major = RowMajorStrides(array.shape);
  for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
    if (array.shape[axis] == 1) layout.strides[axis] = row_major[axis];
  }
  if (const ElementFix fix = FixOf(array); fix.needed()) {
    const std::int64_t whole_elements = array.storage.size() / array.type.bytes * array.type.bytes;
    layout.storage =
        std::make_shared<FixedElements>(Subrange(layout.storage, 0, whole_elements), fix);
  }
  return layout;
}

TensorData TensorOf(const StoredArray& array, const Region& where, std::string_view name) {
  Shape shape = LogicalShape(array.type.dtype, array.shape);
  if (!array.unsupported.empty()) {
    TensorData data =
        UnsupportedTensor(array.type.dtype, std::move(shape), where, name, array.unsupported);
    data.not_dense = array.not_dense;
    return data;
  }
  TensorData data = {.dtype = array.type.dtype, .shape = std::move(shape)};
  Origin& origin = data.origin.emplace();
  origin.file = where.file;
  if (HasNoElements(array.shape)) {
    data.bytes = OwnedBytes(std::vector<std::byte>());
    return data;
  }
  StridedLayout layout = LayoutOf(array);
  if (!IsRowMajor(array.shape, layout.strides)) {
    if (data.dtype != DType::kF4) data.layout = layout;
  } else if (array.storage.offset && !FixOf(array).needed()) {
    origin.offset = *array.storage.offset + array.offset * array.type.bytes;
  }
  data.bytes = Gather(array.type.bytes, array.shape, std::move(layout));
  return data;
}

TensorData UnsupportedTensor(DType dtype, Shape shape, const Region& where, std::string_view name,
                             std::string_view what_it_is) {
  TensorData data = {.dtype = dtype, .shape = std::move(shape)};
  data.unsupported =
      where.Describe(Cat("tensor ", Quoted(name), " is unsupported: it is ", what_it_is));
  data.origin.emplace().file = where.file;
  return data;
}

}  // namespace ckptest::detail
