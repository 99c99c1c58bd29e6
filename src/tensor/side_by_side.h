// A matrix that is split by columns into many parts, as by 512 ranks. Each part has only a sliver
// of any chunk, so it is read a long way ahead, and the rows are put together from memory.
#pragma once

#include <cstdint>
#include <vector>

#include "io/byte_source.h"

namespace ckptest::detail {

// Each part is `rows` rows of its own, none of them empty. A row of the result is that row of each
// part in turn.
Bytes SideBySide(std::int64_t rows, std::vector<Bytes> parts);

}  // namespace ckptest::detail
