// The way back from a tensor that Merged has changed to the base's. A check needs it, since a merge
// may be rounded more coarsely than the update is large.
#pragma once

#include <optional>

#include "ckptest/tensor.h"

namespace ckptest::detail {

Tensor RememberingBase(const Tensor& merged, const Tensor& base);

// Nothing unless `tensor` is such a result, with the shape of its base.
std::optional<Tensor> UnmergedOf(const Tensor& tensor);

}  // namespace ckptest::detail
