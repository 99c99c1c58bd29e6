#include "checks/fidelity/float_rounding.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "dtypes/dtype_table.h"
#include "dtypes/minifloat.h"
#include "measure/pair_chunk.h"
#include "measure/rounding.h"
#include "tensor/data.h"
#include "tensor/pieces.h"

namespace ckptest::detail {
namespace {

constexpr double kErrorOfArithmetic = 0x1p-21;  // A few steps in F32.

bool HoldsFractions(DType dtype) {
  return Info(dtype).kind == DTypeKind::kFloat || Info(dtype).kind == DTypeKind::kComplex;
}

// A view keeps the encoding of what it has widened.
DType StoredTypeOf(const Tensor& tensor) {
  return FindDType(tensor.encoding()).value_or(tensor.dtype());
}

// Half the distance between neighbours at `value`.
double HalfStepAt(DType dtype, double value) {
  const bool is_narrow = dtype != DType::kF32 && dtype != DType::kF64;
  const int lowest = is_narrow ? 1 - MinifloatOf(dtype).bias : -126;
  return std::ldexp(UnitRoundoff(dtype), value == 0 ? lowest : std::max(std::ilogb(value), lowest));
}

}  // namespace

bool IsPlain(const Tensor& subject) {
  const std::optional<DType> stored = FindDType(subject.encoding());
  return !DataOf(subject).decoded_from && (!stored || Info(*stored).kind != DTypeKind::kQuantised);
}

double UnitRoundoff(DType dtype) {
  if (dtype == DType::kF32 || dtype == DType::kF64) return dtype == DType::kF32 ? 0x1p-24 : 0x1p-53;
  return std::ldexp(0.5, -MinifloatOf(dtype).mantissa_bits);
}

FloatRounding::FloatRounding(const Counterpart& pair)
    : subject_(pair.subject.dtype()),
      source_(pair.source.dtype()),
      rounded_to_(RealTypeOf(StoredTypeOf(pair.subject))),
      is_computed_(DataOf(pair.source).decoded_from || StoredTypeOf(pair.source) != source_ ||
                   Info(source_).kind == DTypeKind::kQuantised) {}

void FloatRounding::Absorb(const Chunk& chunk) {
  PairChunk pair(subject_, source_, chunk);
  PairChunk::Range range = pair.Sum(0, chunk.count);
  if (range.sums.max_abs > sums_.max_abs) pair.Locate(range);
  sums_.Merge(range.sums);
  if (first_offender_ || (range.sums.max_abs == 0 && !range.sums.nonfinite_differ)) return;
  if (!HoldsFractions(subject_)) {
    first_offender_ = sums_.nonfinite_differ ? sums_.first_nonfinite : sums_.worst;
  } else if (Info(subject_).to_float != nullptr && Info(source_).to_float != nullptr) {
    SeekOffender<float>(chunk);
  } else {
    SeekOffender<double>(chunk);
  }
}

template <class Value>
void FloatRounding::SeekOffender(const Chunk& chunk) {
  using Values = std::span<const Value>;
  const auto are_roundings = [&](Values ours, Values theirs) {
    return AreRoundingsOf(ours, theirs, rounded_to_) ||
           AreRoundingsOf(ours, theirs, DType::kF16, rounded_to_);
  };
  ForEachPiecePair<
      Value>(subject_, source_, chunk, [&](std::int64_t first, Values ours, Values theirs) {
    if (first_offender_ || are_roundings(ours, theirs)) return;
    for (std::size_t i = 0; i < ours.size() && !first_offender_; ++i) {
      if (IsNearEnough(ours[i], theirs[i]) ||
          are_roundings(ours.subspan(i, 1), theirs.subspan(i, 1)))
        continue;
      first_offender_ = {first + static_cast<std::int64_t>(i), double{ours[i]}, double{theirs[i]}};
    }
  });
}

bool FloatRounding::IsNearEnough(double value, double source) const {
  if (!std::isfinite(value) || !std::isfinite(source)) return false;
  const double error = std::abs(value - source);
  const double scale = std::abs(source);
  // A view that has undone +1 or -exp holds the rounding error of a value that it no longer shows.
  if (subject_ == DType::kF64 && rounded_to_ != DType::kF64) {
    return error <= (UnitRoundoff(rounded_to_) + kErrorOfArithmetic) * (1 + scale);
  }
  return is_computed_ && error <= HalfStepAt(rounded_to_, source) + kErrorOfArithmetic * scale;
}

void FloatRounding::Merge(const FloatRounding& later) {
  sums_.Merge(later.sums_);
  if (!first_offender_) first_offender_ = later.first_offender_;
}

bool FloatRounding::Holds(const Counterpart& pair) const {
  if (!first_offender_) return true;
  if (!pair.unmerged || !sums_.finite() || !HoldsFractions(subject_)) return false;
  const double ours = UnitRoundoff(rounded_to_);
  const double theirs = UnitRoundoff(RealTypeOf(StoredTypeOf(pair.source)));
  const double update = MeasurePair(*pair.unmerged, pair.source).distance().relerr;
  // PEFT's own merges stay within 1.1 roundings in half precision, and 4 in F32.
  const double arithmetic = std::max(2 * std::max(ours, theirs), 16 * kErrorOfArithmetic);
  const double casts = ours == theirs ? 0 : 0.6 * std::hypot(ours, theirs);
  const double allowed = std::hypot(std::min(arithmetic, 0.7 * update), casts);
  return sums_.distance().relerr <= allowed &&
         sums_.distance().max_abs <= 4 * arithmetic * sums_.reference_max_abs;
}

}  // namespace ckptest::detail
