// Bytes that know where they came from, for parsers of formats that nest:
//
//   const Region blob = Region::Whole(file).Slice(offset, length).Labelled("chunk 3");
//   RegionReader reader(blob);
//   if (reader.View(0, 2) != "PK") blob.Fail("not a zip");  // "<path>: chunk 3: not a zip"
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "io/byte_source.h"
#include "io/file.h"
#include "text/voice.h"

namespace ckptest::detail {

// Whether `count` items from `begin` on reach no further than `end`. Nothing overflows, whatever
// numbers a file states.
inline bool ItemsFit(std::uint64_t begin, std::uint64_t count, std::uint64_t item_bytes,
                     std::uint64_t end) {
  return begin <= end && count <= (end - begin) / item_bytes;
}

struct Region {
  FilePtr file = {};
  Bytes bytes = {};
  std::optional<std::int64_t> offset = {};  // In `file`, if the bytes lie there as they are.
  std::string label = {};                   // Escaped. Empty for a whole file.

  static Region Whole(const FilePtr& file);

  std::int64_t size() const { return bytes->size(); }
  bool Holds(std::int64_t begin, std::int64_t length) const {
    return begin >= 0 && length >= 0 && begin <= size() && length <= size() - begin;
  }

  // Throws ArtifactError, which calls the range `what`, unless the range is empty or held.
  void RequireItems(std::string_view what, std::uint64_t begin, std::uint64_t count,
                    std::uint64_t item_bytes = 1) const;
  // The same, and then copies it.
  std::string ReadItems(std::string_view what, std::uint64_t begin, std::uint64_t count,
                        std::uint64_t item_bytes = 1) const;

  Region Slice(std::int64_t begin, std::int64_t length) const;  // Of a range that it Holds.
  Region Labelled(std::string_view part) const;                 // Adds to the label.
  Region DecodedAs(Bytes decoded) const;                        // Other bytes, made from these.

  std::string Locate(std::string_view cause) const;    // "<label>: <cause>"
  std::string Describe(std::string_view cause) const;  // "<path>: <label>: <cause>"

  // Throws that as an ArtifactError, whose path and cause stay apart.
  [[noreturn]] void Fail(std::string_view cause) const;
  [[noreturn]] void Fail(const Wording& cause) const;
};

// Serves the small reads of a parser from a buffer.
class RegionReader {
 public:
  // The read-ahead doubles with each read of the source until it is `most_read_ahead`, so that a
  // long header takes few reads, and little is read past the end of a short one.
  explicit RegionReader(Region region, std::int64_t read_ahead = 1024,
                        std::int64_t most_read_ahead = 0);

  const Region& region() const { return region_; }

  // Valid until the next call. Throws ArtifactError if the region ends too soon.
  std::string_view View(std::int64_t begin, std::int64_t length) {
    const std::int64_t skip = begin - buffer_begin_;
    if (skip < 0 || length < 0 || length > std::ssize(buffer_) - skip) return Fill(begin, length);
    return {buffer_.data() + skip, static_cast<std::size_t>(length)};
  }

 private:
  std::string_view Fill(std::int64_t begin, std::int64_t length);

  Region region_;
  std::unique_ptr<ByteCursor> cursor_;
  std::int64_t read_ahead_;
  std::int64_t most_read_ahead_;
  std::int64_t buffer_begin_ = 0;
  std::string buffer_;
};

// Of at most eight bytes.
inline std::uint64_t LittleEndianValue(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = bytes.size(); i-- > 0;) {
    value = value << 8 | static_cast<unsigned char>(bytes[i]);
  }
  return value;
}

// From the start of `bytes`, which is long enough.
template <class Number>
Number NumberFrom(std::string_view bytes, bool big_endian) {
  std::array<char, sizeof(Number)> copy = {};
  std::memcpy(copy.data(), bytes.data(), copy.size());
  if (big_endian) std::reverse(copy.begin(), copy.end());
  return std::bit_cast<Number>(copy);
}

}  // namespace ckptest::detail
