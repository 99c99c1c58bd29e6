// The headers of 64-bit ELF and Mach-O files.
#pragma once

#include "ckptest/bundle.h"
#include "io/byte_source.h"

namespace ckptest::detail {

// Throws ArtifactError, naming `path`, for another kind of file, or headers that point outside it.
ObjectFile ParseObjectFile(const ByteSource& bytes, const Path& path);

}  // namespace ckptest::detail
