#include "checks/values/stray_values.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "measure/value_kernels.h"
#include "measure/value_stats.h"
#include "tensor/pieces.h"

namespace ckptest::detail {
namespace {

// The bits that are all set in exactly the non-finite values, for each value in a 64-bit word.
std::optional<std::uint64_t> NonFiniteBits(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::kF64: case DType::kC128: return 0x7FF0'0000'0000'0000;
    case DType::kF32: case DType::kC64:  return 0x7F80'0000'7F80'0000;
    case DType::kF16: case DType::kC32:  return 0x7C00'7C00'7C00'7C00;
    case DType::kBF16:                   return 0x7F80'7F80'7F80'7F80;
    case DType::kF8_E5M2:                return 0x7C7C'7C7C'7C7C'7C7C;
    case DType::kF8_E4M3:                return 0x7F7F'7F7F'7F7F'7F7F;
    default:                             return std::nullopt;
  }
  // clang-format on
}

template <class Value, class Predicate>
void NoteFirstStray(std::int64_t first, std::span<const Value> piece, const Predicate& is_stray,
                    StrayValues& strays) {
  if (strays.first >= 0) return;
  const auto found = std::find_if(piece.begin(), piece.end(), is_stray);
  strays.first = first + (found - piece.begin());
  strays.first_value = *found;
}

template <class Value>
void CountNonFinite(std::int64_t first, std::span<const Value> piece, StrayValues& strays) {
  const DType decoded = sizeof(Value) == 4 ? DType::kF32 : DType::kF64;
  if (!AnyFieldSaturated(std::as_bytes(piece), *NonFiniteBits(decoded))) return;
  const auto is_stray = [](Value value) { return !std::isfinite(value); };
  NoteFirstStray(first, piece, is_stray, strays);
  strays.count += std::count_if(piece.begin(), piece.end(), is_stray);
  strays.nans += std::count_if(piece.begin(), piece.end(), [](Value v) { return std::isnan(v); });
}

template <class Value>
void CountNonZero(std::int64_t first, std::span<const Value> piece, StrayValues& strays) {
  ValueStats stats;
  stats.Add(piece);
  if (stats.zeros == stats.count) return;
  NoteFirstStray(
      first, piece, [](Value value) { return value != 0; }, strays);
  strays.count += stats.count - stats.zeros;
  strays.max_abs = std::max(strays.max_abs, stats.summary().max_abs);
}

}  // namespace

void StrayValues::Absorb(const Chunk& chunk) {
  if (kind == Kind::kNonZero) {
    return ForEachPieceOfAnyType(
        dtype, chunk, [&](std::int64_t at, auto piece) { CountNonZero(at, piece, *this); });
  }
  const DTypeKind stored = Info(dtype).kind;
  if (stored == DTypeKind::kInteger || stored == DTypeKind::kBool) return;
  if (const auto bits = NonFiniteBits(dtype); bits && !AnyFieldSaturated(chunk.bytes[0], *bits)) {
    return;
  }
  ForEachPieceOfAnyType(dtype, chunk,
                        [&](std::int64_t at, auto piece) { CountNonFinite(at, piece, *this); });
}

void StrayValues::Merge(const StrayValues& later) {
  if (first < 0) {
    first = later.first;
    first_value = later.first_value;
  }
  count += later.count;
  nans += later.nans;
  max_abs = std::max(max_abs, later.max_abs);
}

}  // namespace ckptest::detail
