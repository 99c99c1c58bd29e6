#include "measure/pair_chunk.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace ckptest::detail {
namespace {

bool SumsAreFinite(const LaneSums& sums) {
  return std::isfinite(sums.diff_squares + sums.actual_squares + sums.reference_squares);
}

// Whether the squares that underflowed are negligible beside that of the largest value.
bool EscapesUnderflow(double max_abs, double floor) { return max_abs == 0 || max_abs >= floor; }

bool IsWiderThanDouble(DType dtype) { return dtype == DType::kI64 || dtype == DType::kU64; }

}  // namespace

PairChunk::PairChunk(DType actual, DType reference, const Chunk& chunk)
    : actual_(Info(actual)),
      reference_(Info(reference)),
      chunk_(chunk),
      is_fused_(LoadsIntoLanes(actual) && LoadsIntoLanes(reference)),
      floats_{{actual, chunk.bytes[0], chunk.count}, {reference, chunk.bytes[1], chunk.count}},
      doubles_{{actual, chunk.bytes[0], chunk.count}, {reference, chunk.bytes[1], chunk.count}} {}

PairChunk::Range PairChunk::Sum(std::int64_t first, std::int64_t count) {
  const std::int64_t run = is_fused_ ? kMaxKernelValues : kPieceValues;
  Range range;
  for (const std::int64_t end = first + count; first < end;) {
    const std::int64_t length = std::min(end - first, run - first % run);
    AddRun(first, length, range);
    first += length;
  }
  return range;
}

void PairChunk::AddRun(std::int64_t first, std::int64_t count, Range& range) {
  std::optional<LaneSums> lanes = TryF32(first, count);
  if (const std::int64_t head = kPieceValues - first % kPieceValues; !lanes && count > head) {
    AddRun(first, head, range);
    return AddRun(first + head, count - head, range);
  }
  if (!lanes) lanes = TryF64(first, count);

  PairSums& sums = range.sums;
  const WideFloat max_before = sums.max_abs;
  if (lanes) {
    sums.count += count;
    sums.diff_squares += lanes->diff_squares;
    sums.actual_squares += lanes->actual_squares;
    sums.reference_squares += lanes->reference_squares;
    sums.dot += lanes->dot;
    sums.max_abs = std::max<WideFloat>(sums.max_abs, lanes->max_abs);
    sums.reference_max_abs = std::max(sums.reference_max_abs, lanes->reference_max_abs);
  } else {
    sums.Merge(SumExactly(first, count));
  }
  if (sums.max_abs > max_before) {
    range.worst_run_first = first;
    range.worst_run_count = count;
  }
}

std::optional<LaneSums> PairChunk::TryF32(std::int64_t first, std::int64_t count) {
  if (actual_.to_float == nullptr || reference_.to_float == nullptr) return std::nullopt;
  const auto input = [&](const DTypeInfo& info, int side) -> LaneInput {
    if (LoadsIntoLanes(info.dtype)) {
      return {info.dtype, chunk_.bytes[side].data() + first * info.block_bytes};
    }
    return {DType::kF32, reinterpret_cast<const std::byte*>(floats_[side].At(first))};
  };
  LaneSums sums = SumInF32Lanes(input(actual_, 0), input(reference_, 1), count);
  // The dot product follows from the three norms, unless one side dwarfs the other.
  const bool alike = sums.actual_squares <= 16 * sums.reference_squares &&
                     sums.reference_squares <= 16 * sums.actual_squares;
  if (!SumsAreFinite(sums) || !alike || !EscapesUnderflow(sums.max_abs, 1e-14) ||
      !EscapesUnderflow(sums.reference_max_abs, 1e-14)) {
    return std::nullopt;
  }
  sums.dot = (sums.actual_squares + sums.reference_squares - sums.diff_squares) / 2;
  return sums;
}

std::optional<LaneSums> PairChunk::TryF64(std::int64_t first, std::int64_t count) {
  const LaneSums sums = SumInF64Lanes(doubles_[0].At(first), doubles_[1].At(first), count);
  const bool lost_digits =
      (IsWiderThanDouble(actual_.dtype) && sums.actual_max_abs >= 0x1p53) ||
      (IsWiderThanDouble(reference_.dtype) && sums.reference_max_abs >= 0x1p53);
  if (!SumsAreFinite(sums) || lost_digits || !EscapesUnderflow(sums.max_abs, 1e-140) ||
      !EscapesUnderflow(sums.actual_max_abs, 1e-140) ||
      !EscapesUnderflow(sums.reference_max_abs, 1e-140)) {
    return std::nullopt;
  }
  return sums;
}

PairSums PairChunk::SumExactly(std::int64_t first, std::int64_t count) const {
  const std::int64_t block = std::max(actual_.block_values, reference_.block_values);
  const std::int64_t end = first + count;
  const std::int64_t block_end = (end + block - 1) / block * block;
  std::array<ExactValue, kMaxBlockValues> a;
  std::array<ExactValue, kMaxBlockValues> r;
  PairSums sums;
  for (std::int64_t at = first - first % block; at < end; at += kMaxBlockValues) {
    const auto size = std::min<std::size_t>(kMaxBlockValues, block_end - at);
    Decode(actual_.dtype, chunk_.bytes[0].data() + actual_.BytesOf(at), std::span(a).first(size));
    Decode(reference_.dtype, chunk_.bytes[1].data() + reference_.BytesOf(at),
           std::span(r).first(size));
    for (std::int64_t i = std::max(at, first); i < std::min(at + kMaxBlockValues, end); ++i) {
      sums.Add({chunk_.first + i, a[i - at], r[i - at]});
    }
  }
  return sums;
}

void PairChunk::Locate(Range& range) {
  constexpr std::int64_t kFewValues = 32;
  std::int64_t first = range.worst_run_first;
  std::int64_t count = std::exchange(range.worst_run_count, 0);
  if (count == 0) return;
  // Bisection lets the kernels do the search.
  while (count > kFewValues) {
    const std::int64_t half = (count / 2 + kFewValues - 1) / kFewValues * kFewValues;
    const WideFloat front = Sum(first, half).sums.max_abs;
    if (front >= range.sums.max_abs || front >= Sum(first + half, count - half).sums.max_abs) {
      count = half;
    } else {
      first += half;
      count -= half;
    }
  }
  const PairSums exact = SumExactly(first, count);
  range.sums.worst = exact.worst;
  range.sums.max_abs = exact.max_abs;
}

}  // namespace ckptest::detail
