// JSON as people and Python save it: with a BOM, as UTF-16, with CRLF, with NaN and Infinity.
#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// Whether the first character after any white space is a brace.
bool StartsAsJsonObject(std::string_view text);

// An array or an object at the top level whose items are handed over one by one, and not kept. So
// it is for `take` to notice a duplicate key.
struct JsonList {
  std::string_view key = {};
  bool is_object = false;
  std::function<void(const std::string& key, const nlohmann::json& item)> take = {};
};

// Throws ArtifactError, naming `path`, for broken JSON (with the line and column), a duplicate key,
// or nesting beyond the limit.
nlohmann::json ParseJson(std::string_view text, const std::filesystem::path& path,
                         const OpenOptions& options = {}, const JsonList& list = {});

// The same for a file, which may be no larger than options.max_header_bytes. Throws IoError if
// memory runs out. With a list, the text is not held either, and NaN and Infinity are refused.
nlohmann::json ReadJsonFile(const std::filesystem::path& path, const OpenOptions& options = {},
                            const JsonList& list = {});

// nlohmann's destructor allocates, so it ends the process when memory has run out. This empties a
// document without allocating. Whoever holds one of a file's size keeps a DismantleAtExit beside
// it.
void Dismantle(nlohmann::json& value) noexcept;

class DismantleAtExit {
 public:
  explicit DismantleAtExit(nlohmann::json& value) : value_(value) {}
  DismantleAtExit(const DismantleAtExit&) = delete;
  DismantleAtExit& operator=(const DismantleAtExit&) = delete;
  ~DismantleAtExit() { Dismantle(value_); }

 private:
  nlohmann::json& value_;
};

// The cause in one of nlohmann's parse errors, escaped, without its code and its position.
std::string JsonErrorCause(const std::exception& error);

// The most keys that any object at `depth` has (the outermost is at 1). It only counts, so a
// text that is over a limit is refused many times sooner than it could be parsed.
std::int64_t MostKeysAtDepth(std::string_view text, int depth);

}  // namespace ckptest::detail
