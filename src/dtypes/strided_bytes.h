// Looks at one byte of each block, at a small fraction of the cost of reading the blocks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ckptest::detail {

// Whether any of bytes[0], bytes[stride], bytes[2 * stride] ... has every bit of `mask`, not 0.
bool AnyByteHasAll(std::uint8_t mask, std::span<const std::byte> bytes, std::size_t stride);

}  // namespace ckptest::detail
