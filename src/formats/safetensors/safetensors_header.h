// The JSON at the start of a safetensors file, parsed as a stream: no document is built.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

inline constexpr std::string_view kSafetensorsMetadataKey = "__metadata__";
inline constexpr std::int64_t kLongestSafetensorsHeader = 100'000'000;  // For the real library.

struct SafetensorsType {
  std::string dtype;
  Shape shape = {};
};

struct SafetensorsEntry {
  std::string name;
  std::size_t type = 0;    // Among those of the header.
  std::int64_t begin = 0;  // From the end of the header. 0 <= begin <= end <= kAbsurdOffset.
  std::int64_t end = 0;
};

struct SafetensorsHeader {
  std::vector<SafetensorsEntry> entries;
  std::vector<SafetensorsType> types;
  std::map<std::string, std::string> metadata;
  std::int64_t depth = 0;  // Of its deepest nesting.
};

// Nothing for any spelling but the usual one, or for a header that ParseSafetensorsHeader refuses.
std::optional<SafetensorsHeader> ReadUsualHeader(std::string_view text, const OpenOptions& options);

// Checks each entry's form, but not how the entries agree with each other or with the file.
SafetensorsHeader ParseSafetensorsHeader(std::string_view text, const Path& path,
                                         const OpenOptions& options);

}  // namespace ckptest::detail
