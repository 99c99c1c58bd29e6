#include "evidence/gzip.h"

#include <zlib.h>

#include <algorithm>
#include <new>
#include <string_view>
#include <vector>

#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr std::int64_t kGzipBufferBytes = 128 << 10;
// Longer content is first only counted, so that a bomb is refused without being held.
constexpr std::int64_t kGzipKeptUncounted = 32 << 20;

class GzipStream {
 public:
  explicit GzipStream(const File& file) : file_(file), cursor_(file.OpenCursor()) {
    constexpr int kExpectGzipHeader = 16;
    if (inflateInit2(&zlib_, MAX_WBITS + kExpectGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  GzipStream(const GzipStream&) = delete;
  GzipStream& operator=(const GzipStream&) = delete;
  ~GzipStream() { inflateEnd(&zlib_); }

  // The next piece of content, which lasts until the next call. Empty at the end.
  std::string_view Next() {
    zlib_.next_out = reinterpret_cast<Bytef*>(output_.data());
    zlib_.avail_out = static_cast<uInt>(output_.size());
    while (zlib_.avail_out > 0 && (in_member_ || StartMember())) Inflate();
    return {output_.data(), output_.size() - zlib_.avail_out};
  }

 private:
  bool HasInput() {
    if (zlib_.avail_in > 0) return true;
    const std::int64_t count = std::min(kGzipBufferBytes, file_.size() - read_);
    if (count == 0) return false;
    cursor_->Read(read_, std::span(input_).first(count));
    read_ += count;
    zlib_.next_in = reinterpret_cast<Bytef*>(input_.data());
    zlib_.avail_in = static_cast<uInt>(count);
    return true;
  }

  bool StartMember() {
    // Tape and block devices pad with zeros, which gzip itself accepts.
    for (; HasInput() && *zlib_.next_in == 0; --zlib_.avail_in) ++zlib_.next_in;
    if (!HasInput()) return false;
    if (static_cast<char>(*zlib_.next_in) != kGzipMagic[0]) {
      ThrowArtifactError(file_.path(),
                         Cat("other data follows the gzip stream, at byte ", position()));
    }
    inflateReset(&zlib_);
    in_member_ = true;
    return true;
  }

  void Inflate() {
    if (!HasInput()) {
      ThrowArtifactError(file_.path(), Cat("the gzip stream is truncated: it is cut off after ",
                                           Count(file_.size(), "byte")));
    }
    const int status = inflate(&zlib_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status != Z_OK && status != Z_STREAM_END) {
      ThrowArtifactError(file_.path(), Cat("the gzip stream is damaged before byte ", position(),
                                           ": ", zlib_.msg ? zlib_.msg : "it does not inflate"));
    }
    in_member_ = status == Z_OK;
  }

  std::int64_t position() const { return read_ - zlib_.avail_in; }

  const File& file_;
  std::unique_ptr<ByteCursor> cursor_;
  std::vector<std::byte> input_ = std::vector<std::byte>(kGzipBufferBytes);
  std::vector<char> output_ = std::vector<char>(kGzipBufferBytes);
  z_stream zlib_ = {};
  std::int64_t read_ = 0;
  bool in_member_ = true;
};

// Gives the content's size, and appends to `content` no more than `keep` bytes of it.
std::int64_t InflateKeeping(const File& file, std::int64_t max_bytes, std::int64_t keep,
                            std::string& content) {
  GzipStream stream(file);
  std::int64_t size = 0;
  for (std::string_view piece = stream.Next(); !piece.empty(); piece = stream.Next()) {
    size += std::ssize(piece);
    if (size > max_bytes) {
      ThrowArtifactError(file.path(), Cat("it inflates past the limit of ", ByteSize(max_bytes),
                                          "; ReadOptions::max_bytes raises it"));
    }
    if (size <= keep) content += piece;
  }
  return size;
}

}  // namespace

bool IsGzip(const File& file) {
  const std::string head = ReadString(file, 0, std::min<std::int64_t>(file.size(), 2));
  return head == kGzipMagic || (kGzipMagic.starts_with(head) && file.path().extension() == ".gz");
}

std::string InflateGzip(const File& file, std::int64_t max_bytes) {
  std::string content;
  const std::int64_t size = InflateKeeping(file, max_bytes, kGzipKeptUncounted, content);
  if (size > std::ssize(content)) {
    content.clear();
    content.reserve(size);
    InflateKeeping(file, max_bytes, max_bytes, content);
  }
  return content;
}

}  // namespace ckptest::detail
