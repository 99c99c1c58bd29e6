#include "formats/gguf/stream.h"

#include <algorithm>

#include "formats/limits.h"
#include "text/text.h"

namespace ckptest::detail {

GgufStream::GgufStream(const FilePtr& file, const OpenOptions& options)
    : reader_(Region::Whole(file), 4 << 10, 128 << 10),
      options_(options),
      end_(std::clamp<std::int64_t>(options.max_header_bytes, 0, file->size())) {
  if (Take(4) != "GGUF") {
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

// A vocabulary is most of a header. The texts that lie wholly in a window need one comparison each.
void GgufStream::SkipTexts(std::uint64_t count) {
  constexpr std::int64_t kWindowBytes = 2 << 10;
  constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);
  for (; count > 0; --count) {
    std::string_view rest = reader_.View(position_, std::min(kWindowBytes, end_ - position_));
    const std::int64_t window_end = position_ + std::ssize(rest);
    for (; count > 1 && rest.size() >= kLengthBytes; --count) {
      const auto length = NumberFrom<std::uint64_t>(rest, big_endian_);
      if (length > rest.size() - kLengthBytes) break;
      rest.remove_prefix(kLengthBytes + length);
    }
    position_ = window_end - std::ssize(rest);
    Skip(Read<std::uint64_t>());
  }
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
  ThrowArtifactError(path(),
                     Cat("truncated inside its header, in ", Subject(), ": at least ",
                         needed - reader_.region().size(), " bytes short; every tensor is lost"));
}

}  // namespace ckptest::detail
