// The back ends for URLs. io/http/ defines this, or io/no_http/ in a build without libcurl.
#pragma once

#include <filesystem>

#include "io/store.h"

namespace ckptest::detail {

const Store& StoreOfUrl(const std::filesystem::path& url);

}  // namespace ckptest::detail
