// Reads Python's pickles, protocols 0 to 5, and runs nothing:
//
//   const pickle::Pickle parsed = pickle::Parse(region, options);
//   const std::optional<std::int64_t> epoch = parsed.root.Find("epoch").integer();
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "formats/pickle/arena.h"
#include "formats/pickle/value.h"
#include "io/region.h"

namespace ckptest::detail::pickle {

// Longer text and bytes, such as the data of a NumPy array, stay in the file.
inline constexpr std::int64_t kMaxHeldStringBytes = 64 << 10;

struct Pickle {
  Region source = {};
  std::unique_ptr<Arena> arena = {};
  Value root = {};
  std::vector<Value> persistent_ids = {};
  // What was made and then let go, such as the result of a call that fills in another object. Every
  // value of the pickle can be reached from `root` or from one of these.
  std::vector<Value> discarded = {};
  bool has_text_ids = false;  // Protocol 0 can only write the repr() of a persistent id.
  std::int64_t size = 0;      // Up to and including STOP.
};

// Reads the pickle at the start of `source`. Throws ArtifactError if it is cut, malformed or over
// options.max_header_bytes.
Pickle Parse(const Region& source, const OpenOptions& options);
// The same for one that must fill `source`, and whose size is therefore judged before it is read.
Pickle ParseWhole(const Region& source, const OpenOptions& options);

// Whether the value is bytes or a bytearray, in any protocol's spelling.
bool IsByteString(Value value);

// The content of text or of a byte string, and how many bytes making it costs.
std::optional<Region> StringContent(const Pickle& pickle, Value value);
std::int64_t StringCost(Value value);

// The same in memory. Empty for any other value.
std::string LoadString(const Pickle& pickle, Value value);
// Only the first `bytes` of that, or fewer.
std::string LoadStringStart(const Pickle& pickle, Value value, std::int64_t bytes);

}  // namespace ckptest::detail::pickle
