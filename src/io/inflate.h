// Compressed bytes, read as if they were not. A cursor decodes forwards in constant memory, and
// starts again when it is sent back. Damage throws ArtifactError when a read reaches it.
#pragma once

#include <cstdint>
#include <optional>

#include "io/region.h"

namespace ckptest::detail {

enum class Codec { kDeflate, kZstd };  // Deflate is raw, as in a zip.

// Reads nothing yet. The stream must decode to exactly `size` bytes.
Region Inflated(Codec codec, const Region& compressed, std::int64_t size);

// For a stream of unknown size, which is decoded once to learn it. The last bytes are remembered,
// because that is where a zip has its index. Nullopt if there are more than `max_size`.
std::optional<Region> InflatedToEnd(Codec codec, const Region& compressed, std::int64_t max_size);

}  // namespace ckptest::detail
