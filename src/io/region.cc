#include "io/region.h"

#include <algorithm>
#include <span>
#include <utility>

#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {

Region Region::Whole(const FilePtr& file) { return {file, file, 0}; }

void Region::RequireItems(std::string_view what, std::uint64_t begin, std::uint64_t count,
                          std::uint64_t item_bytes) const {
  if (count == 0 || ItemsFit(begin, count, item_bytes, size())) return;
  Fail(Cat(what, " (", count, item_bytes == 1 ? "" : Cat(" x ", item_bytes), " bytes at offset ",
           begin, ") reaches outside the file's ", Count(size(), "byte"),
           ": it is truncated or damaged"));
}

std::string Region::ReadItems(std::string_view what, std::uint64_t begin, std::uint64_t count,
                              std::uint64_t item_bytes) const {
  RequireItems(what, begin, count, item_bytes);
  return ReadString(*bytes, static_cast<std::int64_t>(begin),
                    static_cast<std::int64_t>(count * item_bytes));
}

Region Region::Slice(std::int64_t begin, std::int64_t length) const {
  if (offset) return {file, Subrange(file, *offset + begin, length), *offset + begin, label};
  return DecodedAs(Subrange(bytes, begin, length));
}

Region Region::Labelled(std::string_view part) const {
  return {file, bytes, offset, label.empty() ? std::string(part) : Cat(label, ", ", part)};
}

Region Region::DecodedAs(Bytes decoded) const {
  return {file, std::move(decoded), std::nullopt, label};
}

std::string Region::Describe(std::string_view cause) const {
  return Cat(PathText(file->path()), ": ", Locate(cause));
}

std::string Region::Locate(std::string_view cause) const {
  return Cat(label, label.empty() ? "" : ": ", cause);
}

void Region::Fail(std::string_view cause) const { ThrowArtifactError(file->path(), Locate(cause)); }

void Region::Fail(const Wording& cause) const {
  ThrowArtifactError(file->path(), [&](Voice voice) { return Locate(cause(voice)); });
}

RegionReader::RegionReader(Region region, std::int64_t read_ahead, std::int64_t most_read_ahead)
    : region_(std::move(region)),
      cursor_(region_.bytes->OpenCursor()),
      read_ahead_(read_ahead),
      most_read_ahead_(std::max(read_ahead, most_read_ahead)) {}

std::string_view RegionReader::Fill(std::int64_t begin, std::int64_t length) {
  if (!region_.Holds(begin, length)) {
    region_.Fail(Cat("truncated: it ends after ", Count(region_.size(), "byte"),
                     ", within a field at offset ", Count(begin)));
  }
  // What is already buffered is not read again: that would restart a compressed stream.
  const bool continues = begin >= buffer_begin_ && begin - buffer_begin_ < std::ssize(buffer_);
  buffer_.erase(0, continues ? begin - buffer_begin_ : std::string::npos);
  const std::int64_t kept = std::ssize(buffer_);
  buffer_begin_ = begin;
  buffer_.resize(std::clamp(read_ahead_, length, region_.size() - begin));
  read_ahead_ = std::min(2 * read_ahead_, most_read_ahead_);
  cursor_->Read(begin + kept, std::as_writable_bytes(std::span(buffer_)).subspan(kept));
  return std::string_view(buffer_).substr(0, length);
}

}  // namespace ckptest::detail
