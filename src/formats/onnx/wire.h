// Protocol Buffers' wire format, walked in place, so that a field of any size costs only its tag:
//
//   wire.ForEach(wire.whole(), [&](const WireField& field) {
//     if (field.number == 2) producer = wire.Text(field);
//   });
//
// Everything throws ArtifactError for bytes that are cut or are no such message.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ckptest/checkpoint.h"
#include "io/region.h"

namespace ckptest::detail {

enum class WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

// The bytes [begin, end) of the file.
struct WireRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

struct WireField {
  std::uint64_t number = 0;
  WireType type = WireType::kVarint;
  WireRange content = {};  // Without the tag and the length.
};

class WireReader {
 public:
  explicit WireReader(const FilePtr& file, const OpenOptions& options = {});

  const Region& region() const { return reader_.region(); }
  const OpenOptions& options() const { return options_; }
  WireRange whole() const { return {0, size_}; }

  // These take the next item off the front of `rest`. A number is not of the type kBytes.
  WireField NextField(WireRange& rest);
  std::uint64_t NextNumber(WireRange& rest, WireType type = WireType::kVarint);

  template <class Visit>
  void ForEach(WireRange message, const Visit& visit) {
    while (message.size() > 0) visit(NextField(message));
  }

  // Each refuses a field of another type.
  WireRange Content(const WireField& field, WireType type = WireType::kBytes) const;
  std::int64_t Integer(const WireField& field);
  std::string Text(const WireField& field);

  // Counts memory that the caller keeps, as Text does, against max_header_bytes.
  void Charge(std::uint64_t bytes);

  [[noreturn]] void RefuseAsDamaged(std::int64_t offset, std::string_view cause) const;

 private:
  [[noreturn]] void RefuseOverrun(const WireRange& rest, std::uint64_t needed) const;

  RegionReader reader_;
  OpenOptions options_;
  std::int64_t size_;
  std::uint64_t charged_ = 0;
};

// One entry of a list of keys and values.
struct WirePair {
  std::string key;
  std::string value;
};
WirePair ReadWirePair(WireReader& wire, const WireField& field);

}  // namespace ckptest::detail
