// Whether a tensor's chunks cover it exactly once.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "formats/dcp/metadata.h"

namespace ckptest::detail {

// What is wrong, with an element that shows it, or nullopt. `shape` has a sound element count. The
// time is linear in the number of chunks, however they are arranged.
std::optional<std::string> FindTilingFault(const Shape& shape, std::span<const DcpChunk> chunks);

}  // namespace ckptest::detail
