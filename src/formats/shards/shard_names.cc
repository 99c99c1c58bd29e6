#include "formats/shards/shard_names.h"

#include <algorithm>

#include "text/numbers.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::string_view kShardDigits = "0123456789";
constexpr std::int64_t kMostNumberedShards = 99'999;

std::optional<std::int64_t> ParseShardNumber(std::string_view digits) {
  const std::optional<std::int64_t> number = ParseNumber<std::int64_t>(digits);
  return number <= kMostNumberedShards ? number : std::nullopt;
}

}  // namespace

std::string NumberedName::Sibling(std::int64_t other) const {
  const std::string plain = std::to_string(other);
  const std::string zeros(std::max<std::int64_t>(digits - std::ssize(plain), 0), '0');
  return Cat(prefix, zeros, plain, suffix);
}

std::vector<std::string> NumberedName::Siblings(std::int64_t first, std::int64_t last) const {
  std::vector<std::string> names;
  for (std::int64_t i = first; i <= last; ++i) names.push_back(Sibling(i));
  return names;
}

std::vector<std::string> NumberedName::WholeSet(
    const std::function<bool(const std::string&)>& is_there) const {
  if (!is_there(Sibling(0))) return Siblings(1, count);
  return Siblings(0, is_there(Sibling(count)) ? count : count - 1);
}

std::optional<NumberedName> ParseNumberedName(std::string_view name) {
  constexpr std::string_view kOf = "-of-";
  const std::size_t of = name.rfind(kOf);
  if (of == name.npos) return std::nullopt;
  const std::size_t start = name.substr(0, of).find_last_not_of(kShardDigits) + 1;
  const std::string_view after = name.substr(of + kOf.size());
  const std::string_view number_text = name.substr(start, of - start);
  const std::string_view count_text = after.substr(0, after.find_first_not_of(kShardDigits));
  const std::optional<std::int64_t> number = ParseShardNumber(number_text);
  const std::optional<std::int64_t> count = ParseShardNumber(count_text);
  if (!number || !count || *count == 0) return std::nullopt;
  const bool is_padded = number_text.starts_with('0') || count_text.starts_with('0');
  return NumberedName{std::string(name.substr(0, start)), *number,
                      is_padded ? static_cast<int>(number_text.size()) : 1,
                      std::string(name.substr(of)), *count};
}

std::string ShardFamily(std::string_view name) {
  // Digits before the shard's number tell models apart: "m-Q4_0-00001-of-00002.gguf".
  const std::optional<NumberedName> numbered = ParseNumberedName(name);
  std::string family = numbered ? numbered->prefix : "";
  for (const char letter : name.substr(family.size())) {
    const bool is_digit = kShardDigits.find(letter) != kShardDigits.npos;
    if (!is_digit || !family.ends_with('\0')) family += is_digit ? '\0' : letter;
  }
  return family;
}

}  // namespace ckptest::detail
