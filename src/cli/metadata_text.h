// A checkpoint's metadata for the terminal.
#pragma once

#include <string>

#include "tensor/origin.h"

namespace ckptest::detail::cli {

// One short line for each key, however long a vocabulary or a chat template is. Empty for no keys.
std::string MetadataText(const Artifact& artifact);

}  // namespace ckptest::detail::cli
