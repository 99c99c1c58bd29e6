// What file names say about how files belong together.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ckptest::detail {

// "model-00002-of-00003.safetensors"
struct NumberedName {
  std::string prefix;  // "model-"
  std::int64_t number = 0;
  int digits = 1;
  std::string suffix;      // "-of-00003.safetensors"
  std::int64_t count = 1;  // At least 1.

  std::string Sibling(std::int64_t other) const;  // The name of the part with that number.
  // The names of the parts from `first` to `last`.
  std::vector<std::string> Siblings(std::int64_t first, std::int64_t last) const;
  // The names that the set must have, given which of its files are there. Some writers count from
  // 0, and then stop either at the count or just before it.
  std::vector<std::string> WholeSet(const std::function<bool(const std::string&)>& is_there) const;
};

std::optional<NumberedName> ParseNumberedName(std::string_view name);

// Equal for the shards of one model, even if they come from saves with different counts.
std::string ShardFamily(std::string_view name);

}  // namespace ckptest::detail
