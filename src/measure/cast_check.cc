#include "measure/cast_check.h"

#include "dtypes/dtype_table.h"
#include "measure/rounding.h"
#include "tensor/pieces.h"

namespace ckptest::detail {
namespace {

bool CanBeCasts(DType left, DType right) {
  const DTypeKind kind = Info(left).kind;
  return left != right && kind == Info(right).kind &&
         (kind == DTypeKind::kFloat || kind == DTypeKind::kComplex);
}

// Whether `dtype` holds every value of `other`, so that a cast to it rounds nothing. The check in
// the other direction then covers that case.
bool HoldsAllOf(DType dtype, DType other) {
  return dtype == DType::kF64 || (dtype == DType::kF32 && other != DType::kF64);
}

}  // namespace

CastCheck::CastCheck(DType actual, DType reference)
    : actual_(RealTypeOf(actual)),
      reference_(RealTypeOf(reference)),
      actual_is_rounded_(CanBeCasts(actual, reference) && !HoldsAllOf(actual_, reference_)),
      reference_is_rounded_(CanBeCasts(actual, reference) && !HoldsAllOf(reference_, actual_)) {}

void CastCheck::Absorb(const Chunk& chunk) {
  if (!holds()) return;
  const auto check = [&](std::int64_t, auto actual, auto reference) {
    actual_is_rounded_ = actual_is_rounded_ && AreRoundingsOf(actual, reference, actual_);
    reference_is_rounded_ = reference_is_rounded_ && AreRoundingsOf(reference, actual, reference_);
  };
  if (actual_ == DType::kF64 || reference_ == DType::kF64) {
    ForEachPiecePair<double>(actual_, reference_, chunk, check);
  } else {
    ForEachPiecePair<float>(actual_, reference_, chunk, check);
  }
}

void CastCheck::Merge(const CastCheck& later) {
  actual_is_rounded_ = actual_is_rounded_ && later.actual_is_rounded_;
  reference_is_rounded_ = reference_is_rounded_ && later.reference_is_rounded_;
}

}  // namespace ckptest::detail
