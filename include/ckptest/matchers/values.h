// Matchers on shapes, dtypes and values, which need no reference:
//
//   EXPECT_THAT(adapter, AllOf(AllFinite(), EveryTensor(HasDType(DType::kBF16))));
//   EXPECT_THAT(adapter.Select("*.lora_B.*"), AllZero());
#pragma once

#include "ckptest/matchers/types.h"

namespace ckptest {

[[nodiscard]] TensorMatcher HasShape(Shape shape);
[[nodiscard]] TensorMatcher HasDType(DType dtype);

// These throw UsageError for a checkpoint with no values at all.
[[nodiscard]] EitherMatcher AllFinite();
[[nodiscard]] EitherMatcher AllZero();

// Throws UsageError for a checkpoint with no values at all.
[[nodiscard]] CheckpointMatcher EveryTensor(TensorMatcher matcher);

}  // namespace ckptest
