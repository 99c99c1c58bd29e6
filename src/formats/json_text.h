// JSON as people and Python save it: with a BOM, as UTF-16, with CRLF, with NaN and Infinity.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// Throws ArtifactError, naming `path`, for broken JSON (with the line and column), a duplicate key,
// or nesting beyond the limit.
nlohmann::json ParseJson(std::string_view text, const std::filesystem::path& path,
                         const OpenOptions& options = {});

// The same for a file, which may be no larger than options.max_header_bytes.
nlohmann::json ReadJsonFile(const std::filesystem::path& path, const OpenOptions& options = {});

}  // namespace ckptest::detail
