#include "formats/gguf/stream.h"

#include <span>
#include <utility>

#include "formats/limits.h"
#include "text/text.h"

namespace ckptest::detail {

GgufStream::GgufStream(FilePtr file, const OpenOptions& options)
    : file_(std::move(file)),
      options_(options),
      cursor_(file_->OpenCursor()),
      end_(std::clamp<std::int64_t>(options.max_header_bytes, 0, file_->size())) {
  if (Read<std::array<char, 4>>() != std::array{'G', 'G', 'U', 'F'}) {
    ThrowArtifactError(path(), "not GGUF: it does not start with \"GGUF\"");
  }
  ReadVersion();
}

void GgufStream::ReadVersion() {
  auto version = Read<std::uint32_t>();
  big_endian_ = (version & 0xFFFF) == 0;
  if (big_endian_) version = __builtin_bswap32(version);
  if (version != 2 && version != 3) {
    ThrowArtifactError(path(),
                       Cat("GGUF version ", version, " is unsupported: only 2 and 3 are read"));
  }
}

void GgufStream::NowReading(std::string_view kind, std::string_view name) {
  subject_kind_ = kind;
  subject_name_ = name;
}

std::string GgufStream::Subject() const {
  return subject_name_.empty() ? subject_kind_ : Cat(subject_kind_, " ", Quoted(subject_name_));
}

std::string GgufStream::ReadText() {
  const auto length = Read<std::uint64_t>();
  Skip(length);
  const std::int64_t begin = position_ - static_cast<std::int64_t>(length);
  if (position_ <= buffer_end_) return {buffer_.data() + (begin - buffer_begin_), length};
  return ReadString(*file_, begin, position_ - begin);
}

void GgufStream::Refill(std::size_t bytes) {
  RequireRoom(bytes, 1);
  // The buffer grows with the header, so that little is read past the end of a short one.
  const std::int64_t wanted = std::clamp<std::int64_t>(position_, 4 << 10, 128 << 10);
  buffer_.resize(std::min(wanted, end_ - position_));
  cursor_->Read(position_, std::as_writable_bytes(std::span(buffer_)));
  buffer_begin_ = position_;
  buffer_end_ = position_ + std::ssize(buffer_);
}

void GgufStream::RefuseOverrun(std::uint64_t count, int item_bytes) const {
  std::uint64_t needed = 0;
  if (__builtin_mul_overflow(count, item_bytes, &needed) ||
      __builtin_add_overflow(needed, position_, &needed)) {
    ThrowArtifactError(path(), Cat("damaged: ", Subject(), " has the absurd length ", count,
                                   ", before byte ", position_));
  }
  RequireWithinLimit(path(), Cat("the header's size in bytes, as far as ", Subject(), ","), needed,
                     options_, kMaxHeaderBytes);
  ThrowArtifactError(path(), Cat("truncated inside its header, in ", Subject(), ": at least ",
                                 needed - file_->size(), " bytes short; every tensor is lost"));
}

}  // namespace ckptest::detail
