// Reads a GGUF header front to back, in the file's byte order. Every read is checked against the
// end of the file and against OpenOptions::max_header_bytes.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"
#include "io/file.h"

namespace ckptest::detail {

class GgufStream {
 public:
  // Reads the magic and the version, which tells the byte order.
  GgufStream(FilePtr file, const OpenOptions& options);

  const Path& path() const { return file_->path(); }
  const OpenOptions& options() const { return options_; }
  bool big_endian() const { return big_endian_; }
  std::int64_t position() const { return position_; }

  // Names what is read next, for errors: ("key", "general.name").
  void NowReading(std::string_view kind, std::string_view name);
  std::string Subject() const;

  template <class Number>
  Number Read() {
    std::array<char, sizeof(Number)> bytes = {};
    if (position_ + std::ssize(bytes) > buffer_end_) Refill(bytes.size());
    std::memcpy(bytes.data(), &buffer_[position_ - buffer_begin_], bytes.size());
    position_ += bytes.size();
    if (big_endian_) std::reverse(bytes.begin(), bytes.end());
    return std::bit_cast<Number>(bytes);
  }

  std::string ReadText();

  void Skip(std::uint64_t count, int item_bytes = 1) {
    RequireRoom(count, item_bytes);
    position_ += static_cast<std::int64_t>(count) * item_bytes;
  }

  // Throws unless `count` items of this size can follow.
  void RequireRoom(std::uint64_t count, int item_bytes) const {
    if (count > static_cast<std::uint64_t>(end_ - position_) / item_bytes) {
      RefuseOverrun(count, item_bytes);
    }
  }

 private:
  void ReadVersion();
  void Refill(std::size_t bytes);
  [[noreturn]] void RefuseOverrun(std::uint64_t count, int item_bytes) const;

  FilePtr file_;
  OpenOptions options_;
  std::unique_ptr<ByteCursor> cursor_;
  std::int64_t end_;  // Of the file, or of the largest header allowed.
  std::int64_t position_ = 0;
  std::vector<char> buffer_;
  std::int64_t buffer_begin_ = 0;
  std::int64_t buffer_end_ = 0;
  bool big_endian_ = false;
  std::string subject_kind_ = "the version";
  std::string subject_name_;
};

}  // namespace ckptest::detail
