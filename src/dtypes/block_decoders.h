// Decoders of ggml's block types. Each gives the values that libggml gives.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ckptest/dtype.h"

namespace ckptest::detail {

// Specialised for every type of DTypeKind::kQuantised.
template <DType kType>
void DecodeBlocks(const std::byte* in, std::int64_t blocks, float* out);

}  // namespace ckptest::detail
