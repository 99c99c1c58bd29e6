// Reads a GGUF header front to back, in the file's byte order. Every read is checked against the
// end of the file and against OpenOptions::max_header_bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ckptest/checkpoint.h"
#include "io/file.h"
#include "io/region.h"

namespace ckptest::detail {

class GgufStream {
 public:
  // Reads the magic and the version, which tells the byte order.
  GgufStream(const FilePtr& file, const OpenOptions& options);

  const Path& path() const { return reader_.region().file->path(); }
  const OpenOptions& options() const { return options_; }
  bool big_endian() const { return big_endian_; }
  std::int64_t position() const { return position_; }

  // Names what is read next, for errors: ("key", "general.name").
  void NowReading(std::string_view kind, std::string_view name);
  std::string Subject() const;

  template <class Number>
  Number Read() {
    return NumberFrom<Number>(Take(sizeof(Number)), big_endian_);
  }

  std::string ReadText() { return std::string(Take(Read<std::uint64_t>())); }

  void SkipTexts(std::uint64_t count);

  void Skip(std::uint64_t count, int item_bytes = 1) {
    RequireRoom(count, item_bytes);
    position_ += static_cast<std::int64_t>(count) * item_bytes;
  }

  // Throws unless `count` items of this size can follow.
  void RequireRoom(std::uint64_t count, int item_bytes) const {
    if (!ItemsFit(position_, count, item_bytes, end_)) RefuseOverrun(count, item_bytes);
  }

 private:
  std::string_view Take(std::uint64_t bytes) {
    const std::int64_t begin = position_;
    Skip(bytes);
    return reader_.View(begin, position_ - begin);
  }

  void ReadVersion();
  [[noreturn]] void RefuseOverrun(std::uint64_t count, int item_bytes) const;

  RegionReader reader_;
  OpenOptions options_;
  std::int64_t end_;  // Of the file, or of the largest header allowed.
  std::int64_t position_ = 0;
  bool big_endian_ = false;
  std::string subject_kind_ = "the version";
  std::string subject_name_;
};

}  // namespace ckptest::detail
