// Files on any web server, which has no folders to list.
#pragma once

#include <filesystem>

#include "io/store.h"

namespace ckptest::detail {

const Store& WebStore();

// Whether it came from WebStore().RealPath, or is a neighbour of such a path.
bool IsPinnedWebPath(const std::filesystem::path& path);

}  // namespace ckptest::detail
