// Transposes a matrix in memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ckptest::detail {

// Element [i, j] of `in`, which is rows x columns, becomes element [j, i] of `out`. The pitches are
// the bytes from one row to the next.
using Transposer = void (*)(std::int64_t rows, std::int64_t columns, const std::byte* in,
                            std::int64_t in_pitch, std::byte* out, std::int64_t out_pitch);

// `element_bytes` is 1, 2, 4 or 8. Ask once for a whole stack of matrices: for a 3x3 one, choosing
// the CPU's kernel would add a quarter to the time.
Transposer TransposerFor(std::int64_t element_bytes);

}  // namespace ckptest::detail
