// The names in the path of a URL.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ckptest::detail {

// Splits `names` at its slashes, and drops "" and ".". Throws ArtifactError, which names `url`, for
// a "..". Each format refuses those in what it reads, and this is the guard behind them all.
std::vector<std::string> PathParts(std::string_view names, const std::filesystem::path& url);

}  // namespace ckptest::detail
