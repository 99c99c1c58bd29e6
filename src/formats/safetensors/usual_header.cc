// A header of 100,000 tensors takes a JSON parser as long as their 2 GB take to read. All writers
// spell an entry in one way, and this reads that way alone, some ten times faster:
//
//   "name":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}
#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "formats/extents.h"
#include "formats/safetensors/safetensors_header.h"

namespace ckptest::detail {
namespace {

// Each step gives false if the text goes on in any other way.
class UsualHeaderReader {
 public:
  UsualHeaderReader(std::string_view text, const OpenOptions& options)
      : rest_(text), options_(options) {}

  std::optional<SafetensorsHeader> Read() && {
    header_.depth = 3;
    if (options_.max_nesting < header_.depth || !Take("{")) return std::nullopt;
    header_.entries.reserve(std::min<std::size_t>(rest_.size() / 64, options_.max_tensors));
    do {
      std::string_view name;
      if (!TakeText(name) || !Take(":") || !Take("{")) return std::nullopt;
      if (!(name == kSafetensorsMetadataKey ? TakeMetadata() : TakeEntry(name)))
        return std::nullopt;
    } while (Take(","));
    if (!Take("}") || rest_.find_first_not_of(' ') != rest_.npos) return std::nullopt;
    return std::move(header_);
  }

 private:
  // Python's json puts a space after each comma and colon.
  bool Take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    if (rest_.starts_with(' ') && token != "\"") rest_.remove_prefix(1);
    return true;
  }

  bool TakeText(std::string_view& text) {
    if (!Take("\"")) return false;
    text = rest_.substr(0, rest_.find('"'));
    rest_.remove_prefix(text.size());
    const auto is_plain = [](unsigned char letter) {
      return letter >= ' ' && letter < 0x80 && letter != '\\';
    };
    return std::ranges::all_of(text, is_plain) && Take("\"");
  }

  bool TakeNumber(std::int64_t& number) {
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    const auto digits = static_cast<std::size_t>(end - rest_.data());
    if (error != std::errc() || rest_[0] == '-' || (rest_[0] == '0' && digits > 1)) return false;
    rest_.remove_prefix(digits);
    return number <= kAbsurdOffset;
  }

  bool TakeMetadata() {
    if (!header_.metadata.empty()) return false;
    do {
      std::string_view key;
      std::string_view value;
      if (!TakeText(key) || !Take(":") || !TakeText(value) ||
          !header_.metadata.emplace(key, value).second)
        return false;
    } while (Take(","));
    return Take("}");
  }

  bool TakeEntry(std::string_view name) {
    if (std::ssize(header_.entries) >= options_.max_tensors) return false;
    SafetensorsEntry& entry = header_.entries.emplace_back(SafetensorsEntry{std::string(name)});
    return TakeType(entry.type) && Take(",") && Take("\"data_offsets\":") && Take("[") &&
           TakeNumber(entry.begin) && Take(",") && TakeNumber(entry.end) && Take("]}") &&
           entry.begin <= entry.end;
  }

  // A model has few types, and each is read once.
  bool TakeType(std::size_t& index) {
    const std::string_view spelling = rest_.substr(0, rest_.find(']') + 1);
    if (const auto known = types_.find(spelling); known != types_.end()) {
      index = known->second;
      return Take(spelling);
    }
    std::string_view dtype;
    if (!Take("\"dtype\":") || !TakeText(dtype) || !Take(",") || !Take("\"shape\":") || !Take("["))
      return false;
    index = header_.types.size();
    types_.emplace(spelling, index);
    Shape& shape = header_.types.emplace_back(SafetensorsType{std::string(dtype)}).shape;
    while (!Take("]")) {
      if (std::ssize(shape) >= options_.max_rank || (!shape.empty() && !Take(",")) ||
          !TakeNumber(shape.emplace_back()))
        return false;
    }
    return dtype.find(']') == dtype.npos;
  }

  std::string_view rest_;
  const OpenOptions& options_;
  SafetensorsHeader header_;
  std::unordered_map<std::string_view, std::size_t> types_;  // By their spelling.
};

}  // namespace

std::optional<SafetensorsHeader> ReadUsualHeader(std::string_view text,
                                                 const OpenOptions& options) {
  return UsualHeaderReader(text, options).Read();
}

}  // namespace ckptest::detail
