// The tensors of a big-endian GGUF file.
#pragma once

#include "ckptest/dtype.h"
#include "io/byte_source.h"

namespace ckptest::detail {

// `stored` with its elements, or its blocks' scales, swapped as they are read. Null for the types
// that pack quants into 16- or 32-bit words: no writer settles whether those are swapped as well.
Bytes FromBigEndianGguf(DType dtype, Bytes stored);

}  // namespace ckptest::detail
