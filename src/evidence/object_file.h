// The headers of 64-bit ELF and Mach-O files.
#pragma once

#include "ckptest/bundle.h"
#include "io/region.h"

namespace ckptest::detail {

// Throws ArtifactError for another kind of file, or headers that point outside it.
ObjectFile ParseObjectFile(const Region& image);

}  // namespace ckptest::detail
