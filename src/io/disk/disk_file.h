// Positional reads of a regular file.
#pragma once

#include <filesystem>

#include "io/file.h"

namespace ckptest::detail {

FilePtr OpenDiskFile(const std::filesystem::path& path);

}  // namespace ckptest::detail
