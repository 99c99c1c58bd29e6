// Whether an index's total_size tells of a loss. No loader reads it, and writers add it up in
// several ways, so most differences are no flaw.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "formats/index.h"

namespace ckptest::detail {

// `metadata` is the index's own, and `shards` is all that it names, joined.
std::optional<std::string> TotalSizeFlaw(const nlohmann::json& metadata, const Index& shards);

}  // namespace ckptest::detail
