#include "measure/trip_check.h"

#include "dtypes/dtype_table.h"
#include "measure/rounding.h"
#include "tensor/pieces.h"

namespace ckptest::detail {

TripCheck::TripCheck(DType actual, DType reference)
    : actual_(RealTypeOf(actual)),
      reference_(RealTypeOf(reference)),
      through_bf16_(Info(actual_).kind == DTypeKind::kFloat),
      through_f16_(through_bf16_) {}

void TripCheck::Absorb(const Chunk& chunk) {
  if (!through()) return;
  const auto check = [&](std::int64_t, auto actual, auto reference) {
    through_bf16_ = through_bf16_ && AreRoundingsOf(actual, reference, DType::kBF16, DType::kF16);
    through_f16_ = through_f16_ && AreRoundingsOf(actual, reference, DType::kF16, DType::kBF16);
  };
  if (Info(actual_).to_float != nullptr && Info(reference_).to_float != nullptr) {
    ForEachPiecePair<float>(actual_, reference_, chunk, check);
  } else {
    ForEachPiecePair<double>(actual_, reference_, chunk, check);
  }
}

void TripCheck::Merge(const TripCheck& later) {
  through_bf16_ = through_bf16_ && later.through_bf16_;
  through_f16_ = through_f16_ && later.through_f16_;
}

std::optional<DType> TripCheck::through() const {
  if (through_bf16_) return DType::kBF16;
  return through_f16_ ? std::optional(DType::kF16) : std::nullopt;
}

}  // namespace ckptest::detail
