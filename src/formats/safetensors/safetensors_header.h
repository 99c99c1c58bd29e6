// The JSON at the start of a safetensors file, parsed as a stream: no document is built.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

inline constexpr std::string_view kSafetensorsMetadataKey = "__metadata__";
inline constexpr std::int64_t kLongestSafetensorsHeader = 100'000'000;  // For the real library.

struct SafetensorsEntry {
  std::string name;
  std::string dtype;
  Shape shape;
  std::int64_t begin = 0;  // From the end of the header. 0 <= begin <= end <= kAbsurdOffset.
  std::int64_t end = 0;
};

struct SafetensorsHeader {
  std::vector<SafetensorsEntry> entries;
  std::map<std::string, std::string> metadata;
  std::int64_t depth = 0;  // Of its deepest nesting.
};

// Checks each entry's form, but not how the entries agree with each other or with the file.
SafetensorsHeader ParseSafetensorsHeader(std::string_view text, const Path& path,
                                         const OpenOptions& options);

}  // namespace ckptest::detail
