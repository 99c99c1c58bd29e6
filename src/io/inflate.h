// Compressed bytes, read as if they were not. A cursor decodes forwards in constant memory, and
// starts again when it is sent back. Damage throws ArtifactError when a read reaches it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "io/region.h"

namespace ckptest::detail {

// Deflate is raw, as in a zip. Gzip and zstd may have several members, which are joined; gzip's
// checksums are verified, and only zeros may follow its last member.
enum class Codec { kDeflate, kGzip, kZstd };

// Reads nothing yet. The stream must decode to exactly `size` bytes.
Region Inflated(Codec codec, const Region& compressed, std::int64_t size);

// For a stream of unknown size, which is decoded once to learn it. The last bytes are remembered,
// because that is where a zip has its index. Nullopt if there are more than `max_size`.
std::optional<Region> InflatedToEnd(Codec codec, const Region& compressed, std::int64_t max_size);

// All of it, in memory. Nullopt if there are more than `max_size` bytes, which are never held.
std::optional<std::string> InflateAll(Codec codec, const Region& compressed, std::int64_t max_size);

}  // namespace ckptest::detail
