// What libggml refuses in a GGUF file whose tensors can all be found and read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/gguf/header.h"
#include "io/file.h"

namespace ckptest::detail {

// Lines for Artifact::flaws. `sizes` has the bytes of each of the header's tensors, or nullopt if
// its type is unknown. The caller has checked that none overlaps another or is cut.
std::vector<std::string> FindGgufFlaws(const File& file, const GgufHeader& header,
                                       const std::vector<std::optional<std::int64_t>>& sizes);

}  // namespace ckptest::detail
