// The accumulator of a comparison: sums, equality of bytes, casts, and each row's or matrix's
// verdict.
#pragma once

#include <cstdint>
#include <optional>

#include "ckptest/tolerance.h"
#include "measure/cast_check.h"
#include "measure/comparison.h"
#include "measure/pair_sums.h"
#include "tensor/scan.h"
#include "tensor/storage_order.h"

namespace ckptest::detail {

class PairChunk;

struct PairPlan {
  DType actual;
  DType reference;
  bool skip_identical = false;
  bool detect_casts = false;
  bool skip_casts = false;
  std::int64_t span = 0;  // Values in each row or matrix that is held against `tolerance`, or 0.
  Tolerance tolerance = {};
  // A chunk of this size is the whole tensor, and if it is within `tolerance`, it needs no `worst`.
  std::int64_t unlocated_size = 0;
  std::optional<StorageOrder> order = {};  // In which the chunks come, if not row-major.
};

class PairTally {
 public:
  explicit PairTally(const PairPlan& plan);

  void Absorb(const Chunk& chunk);
  void Merge(const PairTally& later);

  PairSums sums() const;
  const SpanFailures& span_failures() const { return failures_; }
  Relation relation() const;

 private:
  // The part of a span that lies in this tally's range, when the rest does not (yet).
  struct SpanPart {
    std::int64_t index;
    PairSums sums;
  };

  void AbsorbSpans(PairChunk& pair, const Chunk& chunk);
  void AddSpanPart(const SpanPart& part);
  void JudgeSpan(std::int64_t index, const PairSums& sums);
  void AddFailures(const SpanFailures& later, double excess);

  PairPlan plan_;
  PairSums sums_;
  bool same_bytes_;
  std::optional<CastCheck> cast_;
  std::optional<SpanPart> head_;  // Of a span that began in an earlier segment.
  std::optional<SpanPart> tail_;  // Of the last span, which is still open.
  SpanFailures failures_;
  double worst_excess_ = 0;
};

}  // namespace ckptest::detail
