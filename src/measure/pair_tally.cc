#include "measure/pair_tally.h"

#include <algorithm>
#include <cstring>

#include "measure/bounds.h"
#include "measure/pair_chunk.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kSpansNamed = 8;

bool IsIntegral(DType dtype) {
  return Info(dtype).kind == DTypeKind::kInteger || Info(dtype).kind == DTypeKind::kBool;
}

}  // namespace

PairTally::PairTally(const PairPlan& plan)
    : plan_(plan), same_bytes_(plan.actual == plan.reference) {
  if (plan.detect_casts) cast_.emplace(plan.actual, plan.reference);
}

void PairTally::Absorb(const Chunk& chunk) {
  if (plan_.actual == plan_.reference && (same_bytes_ || plan_.skip_identical)) {
    const bool same =
        std::memcmp(chunk.bytes[0].data(), chunk.bytes[1].data(), chunk.bytes[0].size()) == 0;
    same_bytes_ = same_bytes_ && same;
    if (same && plan_.skip_identical) return;
  }
  if (cast_) cast_->Absorb(chunk);
  // Between two narrow types, chunks may be rounded in opposite directions, and the whole in none.
  const auto is_wide = [](DType dtype) { return dtype == DType::kF32 || dtype == DType::kF64; };
  if (cast_ && plan_.skip_casts && cast_->holds() &&
      (is_wide(plan_.actual) || is_wide(plan_.reference)))
    return;

  PairChunk pair(plan_.actual, plan_.reference, chunk);
  if (plan_.span > 0) return AbsorbSpans(pair, chunk);
  PairChunk::Range range = pair.Sum(0, chunk.count);
  const bool passes =
      chunk.count == plan_.unlocated_size && IsWithin(range.sums.distance(), plan_.tolerance);
  if (!passes && range.sums.max_abs > sums_.max_abs) pair.Locate(range);
  sums_.Merge(range.sums);
}

void PairTally::AbsorbSpans(PairChunk& pair, const Chunk& chunk) {
  for (std::int64_t at = 0; at < chunk.count;) {
    const std::int64_t index = (chunk.first + at) / plan_.span;
    const std::int64_t count =
        std::min(chunk.count - at, (index + 1) * plan_.span - (chunk.first + at));
    PairChunk::Range range = pair.Sum(at, count);
    // A position is reported for the whole tensor, and for the worst span.
    const bool may_be_worst =
        count == plan_.span
            ? !IsWithin(range.sums.distance(), plan_.tolerance)
            : !tail_ || tail_->index != index || range.sums.max_abs > tail_->sums.max_abs;
    if (may_be_worst || range.sums.max_abs > sums_.max_abs) pair.Locate(range);
    sums_.Merge(range.sums);
    AddSpanPart({index, range.sums});
    at += count;
  }
}

void PairTally::AddSpanPart(const SpanPart& part) {
  if (tail_ && tail_->index == part.index) {
    tail_->sums.Merge(part.sums);
  } else {
    // Only a segment's first span can be left behind unfinished.
    if (tail_) head_ = tail_;
    tail_ = part;
  }
  if (tail_->sums.count == plan_.span) {
    JudgeSpan(tail_->index, tail_->sums);
    tail_.reset();
  }
}

void PairTally::JudgeSpan(std::int64_t index, const PairSums& sums) {
  ++failures_.spans;
  const Distance distance = sums.distance();
  if (IsWithin(distance, plan_.tolerance)) return;
  AddFailures({0, 1, {index}, index, sums}, Excess(distance, plan_.tolerance));
}

void PairTally::AddFailures(const SpanFailures& later, double excess) {
  if (later.count > 0 && (failures_.count == 0 || excess > worst_excess_)) {
    failures_.worst = later.worst;
    failures_.worst_sums = later.worst_sums;
    worst_excess_ = excess;
  }
  failures_.spans += later.spans;
  failures_.count += later.count;
  for (const std::int64_t index : later.first_few) {
    if (failures_.first_few.size() < kSpansNamed) failures_.first_few.push_back(index);
  }
}

void PairTally::Merge(const PairTally& later) {
  sums_.Merge(later.sums_);
  same_bytes_ = same_bytes_ && later.same_bytes_;
  if (cast_) cast_->Merge(*later.cast_);
  if (later.head_) AddSpanPart(*later.head_);
  AddFailures(later.failures_, later.worst_excess_);
  if (later.tail_) AddSpanPart(*later.tail_);
}

PairSums PairTally::sums() const {
  PairSums sums = sums_;
  for (ValuePair* pair : {&sums.worst, &sums.first_nonfinite}) {
    if (plan_.order && pair->position >= 0) {
      pair->position = plan_.order->RowMajorPosition(pair->position);
    }
  }
  return sums;
}

Relation PairTally::relation() const {
  if (same_bytes_) return Relation::kIdentical;
  if (!cast_ || plan_.actual == plan_.reference) return Relation::kChanged;
  const bool equal_integers =
      IsIntegral(plan_.actual) && IsIntegral(plan_.reference) && sums_.max_abs == 0;
  return equal_integers || cast_->holds() ? Relation::kCastEqual : Relation::kChanged;
}

}  // namespace ckptest::detail
