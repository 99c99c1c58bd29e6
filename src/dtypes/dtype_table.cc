#include "dtypes/dtype_table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <ostream>
#include <string>

#include "ckptest/error.h"
#include "dtypes/block_decoders.h"
#include "dtypes/plain_decoders.h"
#include "text/text.h"

static_assert(std::endian::native == std::endian::little, "ckptest needs a little-endian CPU");

namespace ckptest {
namespace detail {
namespace {
namespace table {

using enum DType;
using DTypeKind::kBool, DTypeKind::kComplex, DTypeKind::kFloat, DTypeKind::kInteger,
    DTypeKind::kQuantised;

// The type, its name and kind, the values and bytes in a block, ggml's id, and the decoders.
constexpr DTypeInfo kRows[] = {
    {kUnknown, "UNKNOWN", DTypeKind::kUnknown, 1, 0, -1, nullptr},
    {kF64, "F64", kFloat, 1, 8, 28, nullptr, DecodeNative<double>},
    {kF32, "F32", kFloat, 1, 4, 0, DecodeNative<float>, WidenF32},
    {kF16, "F16", kFloat, 1, 2, 1, DecodeF16},
    {kBF16, "BF16", kFloat, 1, 2, 30, DecodeBF16},
    {kF8_E4M3, "F8_E4M3", kFloat, 1, 1, 43, DecodeByTable<kF8_E4M3>},
    {kF8_E5M2, "F8_E5M2", kFloat, 1, 1, -1, DecodeByTable<kF8_E5M2>},
    {kF8_E4M3FNUZ, "F8_E4M3FNUZ", kFloat, 1, 1, -1, DecodeByTable<kF8_E4M3FNUZ>},
    {kF8_E5M2FNUZ, "F8_E5M2FNUZ", kFloat, 1, 1, -1, DecodeByTable<kF8_E5M2FNUZ>},
    {kF8_E8M0, "F8_E8M0", kFloat, 1, 1, -1, DecodeByTable<kF8_E8M0>},
    {kF6_E2M3, "F6_E2M3", kFloat, 4, 3, -1, DecodeByTable<kF6_E2M3, 4>},
    {kF6_E3M2, "F6_E3M2", kFloat, 4, 3, -1, DecodeByTable<kF6_E3M2, 4>},
    {kF4, "F4", kFloat, 2, 1, -1, DecodeByTable<kF4, 2>},
    {kC32, "C32", kComplex, 2, 4, -1, DecodeComplex<float, DecodeF16>},
    {kC64, "C64", kComplex, 2, 8, -1, DecodeComplex<float, DecodeNative<float>>},
    {kC128, "C128", kComplex, 2, 16, -1, nullptr, DecodeComplex<double, DecodeNative<double>>},
    {kI64, "I64", kInteger, 1, 8, 27, nullptr, DecodeNative<std::int64_t>},
    {kI32, "I32", kInteger, 1, 4, 26, nullptr, DecodeNative<std::int32_t>},
    {kI16, "I16", kInteger, 1, 2, 25, DecodeNative<std::int16_t>},
    {kI8, "I8", kInteger, 1, 1, 24, DecodeNative<std::int8_t>},
    {kU64, "U64", kInteger, 1, 8, -1, nullptr, DecodeNative<std::uint64_t>},
    {kU32, "U32", kInteger, 1, 4, -1, nullptr, DecodeNative<std::uint32_t>},
    {kU16, "U16", kInteger, 1, 2, -1, DecodeNative<std::uint16_t>},
    {kU8, "U8", kInteger, 1, 1, -1, DecodeNative<std::uint8_t>},
    {kBOOL, "BOOL", kBool, 1, 1, -1, DecodeBool},
    {kQ1_0, "Q1_0", kQuantised, 128, 18, 41, DecodeBlocks<kQ1_0>},
    {kQ2_0, "Q2_0", kQuantised, 64, 18, 42, DecodeBlocks<kQ2_0>},
    {kQ4_0, "Q4_0", kQuantised, 32, 18, 2, DecodeBlocks<kQ4_0>},
    {kQ4_1, "Q4_1", kQuantised, 32, 20, 3, DecodeBlocks<kQ4_1>},
    {kQ5_0, "Q5_0", kQuantised, 32, 22, 6, DecodeBlocks<kQ5_0>},
    {kQ5_1, "Q5_1", kQuantised, 32, 24, 7, DecodeBlocks<kQ5_1>},
    {kQ8_0, "Q8_0", kQuantised, 32, 34, 8, DecodeBlocks<kQ8_0>},
    {kQ8_1, "Q8_1", kQuantised, 32, 36, 9, DecodeBlocks<kQ8_1>},
    {kQ2_K, "Q2_K", kQuantised, 256, 84, 10, DecodeBlocks<kQ2_K>},
    {kQ3_K, "Q3_K", kQuantised, 256, 110, 11, DecodeBlocks<kQ3_K>},
    {kQ4_K, "Q4_K", kQuantised, 256, 144, 12, DecodeBlocks<kQ4_K>},
    {kQ5_K, "Q5_K", kQuantised, 256, 176, 13, DecodeBlocks<kQ5_K>},
    {kQ6_K, "Q6_K", kQuantised, 256, 210, 14, DecodeBlocks<kQ6_K>},
    {kQ8_K, "Q8_K", kQuantised, 256, 292, 15, DecodeBlocks<kQ8_K>},
    {kIQ1_S, "IQ1_S", kQuantised, 256, 50, 19, DecodeBlocks<kIQ1_S>},
    {kIQ1_M, "IQ1_M", kQuantised, 256, 56, 29, DecodeBlocks<kIQ1_M>},
    {kIQ2_XXS, "IQ2_XXS", kQuantised, 256, 66, 16, DecodeBlocks<kIQ2_XXS>},
    {kIQ2_XS, "IQ2_XS", kQuantised, 256, 74, 17, DecodeBlocks<kIQ2_XS>},
    {kIQ2_S, "IQ2_S", kQuantised, 256, 82, 22, DecodeBlocks<kIQ2_S>},
    {kIQ3_XXS, "IQ3_XXS", kQuantised, 256, 98, 18, DecodeBlocks<kIQ3_XXS>},
    {kIQ3_S, "IQ3_S", kQuantised, 256, 110, 21, DecodeBlocks<kIQ3_S>},
    {kIQ4_NL, "IQ4_NL", kQuantised, 32, 18, 20, DecodeBlocks<kIQ4_NL>},
    {kIQ4_XS, "IQ4_XS", kQuantised, 256, 136, 23, DecodeBlocks<kIQ4_XS>},
    {kTQ1_0, "TQ1_0", kQuantised, 256, 54, 34, DecodeBlocks<kTQ1_0>},
    {kTQ2_0, "TQ2_0", kQuantised, 256, 66, 35, DecodeBlocks<kTQ2_0>},
    {kMXFP4, "MXFP4", kQuantised, 32, 17, 39, DecodeBlocks<kMXFP4>},
    {kNVFP4, "NVFP4", kQuantised, 64, 36, 40, DecodeBlocks<kNVFP4>},
};

constexpr bool IsInEnumOrder() {
  for (std::size_t i = 0; i < std::size(kRows); ++i) {
    if (static_cast<std::size_t>(kRows[i].dtype) != i) return false;
  }
  return true;
}
static_assert(IsInEnumOrder());

}  // namespace table

// Decodes to `Narrow` in pieces that stay in the L1 cache, and widens them.
template <class Narrow, class Wide>
void DecodeThrough(DType dtype, const std::byte* in, std::span<Wide> out, Decoder<Wide> widen) {
  alignas(64) std::array<Narrow, 4 * kMaxBlockValues> narrow;
  for (std::size_t at = 0; at < out.size(); at += narrow.size()) {
    const std::size_t count = std::min(narrow.size(), out.size() - at);
    Decode(dtype, in + Info(dtype).BytesOf(at), std::span(narrow).first(count));
    widen(reinterpret_cast<const std::byte*>(narrow.data()), count, out.data() + at);
  }
}

template <class Predicate>
std::optional<DType> FindRow(const Predicate& predicate) {
  for (const DTypeInfo& info : AllDTypes()) {
    if (predicate(info)) return info.dtype;
  }
  return std::nullopt;
}

}  // namespace

const DTypeInfo& Info(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  return table::kRows[index < std::size(table::kRows) ? index : 0];
}

std::span<const DTypeInfo> AllDTypes() { return std::span(table::kRows).subspan(1); }

std::optional<DType> FindDType(std::string_view exact_name) {
  return FindRow([&](const DTypeInfo& info) { return info.name == exact_name; });
}

std::optional<DType> DTypeOfGgmlId(std::int64_t id) {
  return FindRow([&](const DTypeInfo& info) { return id >= 0 && info.ggml_id == id; });
}

std::optional<std::int64_t> ElementCount(const Shape& shape) {
  constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;
  // Zeros are left out of the product, so that an empty tensor's strides cannot overflow either.
  std::int64_t product = 1;
  bool empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0 || extent > kMaxElements / product) return std::nullopt;
    empty = empty || extent == 0;
    product *= std::max<std::int64_t>(extent, 1);
  }
  return empty ? 0 : product;
}

std::optional<std::int64_t> StorageBytes(DType dtype, const Shape& shape) {
  const DTypeInfo& info = Info(dtype);
  const std::optional<std::int64_t> elements = ElementCount(shape);
  if (!elements || info.kind == DTypeKind::kUnknown) return std::nullopt;
  const std::int64_t values = *elements * info.values_per_element();
  const bool by_row = info.kind == DTypeKind::kQuantised && !shape.empty();
  if ((by_row ? shape.back() : values) % info.block_values != 0) return std::nullopt;
  return info.BytesOf(values);
}

void Decode(DType dtype, const std::byte* in, std::span<float> out) {
  const DTypeInfo& info = Info(dtype);
  if (!out.empty()) info.to_float(in, std::ssize(out) / info.block_values, out.data());
}

void Decode(DType dtype, const std::byte* in, std::span<double> out) {
  const DTypeInfo& info = Info(dtype);
  if (info.to_double == nullptr) return DecodeThrough<float>(dtype, in, out, WidenF32);
  if (!out.empty()) info.to_double(in, std::ssize(out) / info.block_values, out.data());
}

void Decode(DType dtype, const std::byte* in, std::span<ExactValue> out) {
  if (dtype == DType::kI64) return DecodeNative<std::int64_t>(in, std::ssize(out), out.data());
  if (dtype == DType::kU64) return DecodeNative<std::uint64_t>(in, std::ssize(out), out.data());
  DecodeThrough<double>(dtype, in, out, DecodeNative<double, ExactValue>);
}

}  // namespace detail

std::string_view Name(DType dtype) { return detail::Info(dtype).name; }

DType ParseDType(std::string_view name) {
  std::string upper(name);
  for (char& letter : upper) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  if (const std::optional<DType> dtype = detail::FindDType(upper)) return *dtype;
  std::string known;
  for (const detail::DTypeInfo& info : detail::AllDTypes()) known += detail::Cat(' ', info.name);
  throw UsageError(detail::Cat("unknown dtype ", detail::Quoted(name), "; the dtypes are", known));
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << Name(dtype); }

}  // namespace ckptest
