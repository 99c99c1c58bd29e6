// What file names say about how files belong together.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ckptest::detail {

// "model-00002-of-00003.safetensors"
struct NumberedName {
  std::string prefix;  // "model-"
  std::int64_t number;
  int digits;
  std::string suffix;  // "-of-00003.safetensors"
  std::int64_t count;  // At least 1.

  // The names of the parts from `first` to `last`.
  std::vector<std::string> Siblings(std::int64_t first, std::int64_t last) const;
};

std::optional<NumberedName> ParseNumberedName(std::string_view name);

// Equal for the shards of one model, even if they come from saves with different counts.
std::string ShardFamily(std::string_view name);

}  // namespace ckptest::detail
