// Whole gzip files (RFC 1952).
#pragma once

#include <cstdint>
#include <string>

#include "io/file.h"

namespace ckptest::detail {

// Whether the file starts as gzip does, or is a .gz file that was cut before it could.
bool IsGzip(const File& file);

// The content of all members in turn. Throws ArtifactError for a cut or damaged stream, a wrong
// checksum, other data after the last member, or more than `max_bytes` of content.
std::string InflateGzip(const File& file, std::int64_t max_bytes);

}  // namespace ckptest::detail
