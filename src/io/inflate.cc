#include "io/inflate.h"

#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <memory>
#include <new>
#include <span>
#include <utility>
#include <vector>

#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kInflateInputBytes = 32 << 10;
constexpr std::int64_t kInflateWindowBytes = 64 << 10;
constexpr std::int64_t kRememberedTailBytes = 2 << 10;

class Decompressor {
 public:
  Decompressor() = default;
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  virtual ~Decompressor() = default;

  struct Progress {
    std::size_t consumed;
    std::size_t produced;
    bool frame_ended;
    const char* error;  // Null if all is well.
  };
  virtual Progress Step(std::span<std::byte> in, std::span<std::byte> out) = 0;
};

class DeflateDecompressor final : public Decompressor {
 public:
  DeflateDecompressor() {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~DeflateDecompressor() override { inflateEnd(&stream_); }

  Progress Step(std::span<std::byte> in, std::span<std::byte> out) override {
    stream_.next_in = reinterpret_cast<Bytef*>(in.data());
    stream_.avail_in = static_cast<uInt>(in.size());
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    const bool sound = status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR;
    const char* error = stream_.msg != nullptr ? stream_.msg : zError(status);
    return {in.size() - stream_.avail_in, out.size() - stream_.avail_out, status == Z_STREAM_END,
            sound ? nullptr : error};
  }

 private:
  z_stream stream_ = {};
};

class ZstdDecompressor final : public Decompressor {
 public:
  ZstdDecompressor() {
    if (context_ == nullptr) throw std::bad_alloc();
  }
  ~ZstdDecompressor() override { ZSTD_freeDCtx(context_); }

  Progress Step(std::span<std::byte> in, std::span<std::byte> out) override {
    ZSTD_inBuffer input = {in.data(), in.size(), 0};
    ZSTD_outBuffer output = {out.data(), out.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context_, &output, &input);
    return {input.pos, output.pos, status == 0,
            ZSTD_isError(status) != 0 ? ZSTD_getErrorName(status) : nullptr};
  }

 private:
  ZSTD_DCtx* context_ = ZSTD_createDCtx();
};

// One pass over a compressed region.
class InflatingStream {
 public:
  InflatingStream(Codec codec, const Region& compressed) : codec_(codec), compressed_(compressed) {
    if (codec == Codec::kDeflate) {
      decompressor_ = std::make_unique<DeflateDecompressor>();
    } else {
      decompressor_ = std::make_unique<ZstdDecompressor>();
    }
  }

  // Gives less than `out` holds only at the end of the stream.
  std::int64_t Next(std::span<std::byte> out) {
    std::size_t filled = 0;
    while (filled < out.size() && !ended_) {
      if (pending_.empty()) Refill();
      const auto step = decompressor_->Step(pending_, out.subspan(filled));
      if (step.error != nullptr) {
        compressed_.Fail(Cat("the compressed data is damaged (", step.error, ")"));
      }
      pending_ = pending_.subspan(step.consumed);
      filled += step.produced;
      // A zstd stream may be several frames.
      const bool input_ended = pending_.empty() && read_ == compressed_.size();
      ended_ = step.frame_ended && (codec_ == Codec::kDeflate || input_ended);
      if (!step.frame_ended && step.consumed == 0 && step.produced == 0) {
        compressed_.Fail("truncated: the compressed data stops before its end");
      }
    }
    return static_cast<std::int64_t>(filled);
  }

 private:
  // A cursor holds a descriptor, and hundreds of streams may be alive, so none is kept.
  void Refill() {
    input_.resize(std::min(kInflateInputBytes, compressed_.size() - read_));
    compressed_.bytes->OpenCursor()->Read(read_, input_);
    read_ += std::ssize(input_);
    pending_ = input_;
  }

  Codec codec_;
  const Region& compressed_;
  std::unique_ptr<Decompressor> decompressor_;
  std::vector<std::byte> input_;
  std::span<std::byte> pending_;
  std::int64_t read_ = 0;
  bool ended_ = false;
};

struct InflatedContent {
  Codec codec;
  Region compressed;
  std::int64_t size;
  std::vector<std::byte> tail = {};  // Its last bytes, if they are known.
};

class InflatingCursor final : public ByteCursor {
 public:
  explicit InflatingCursor(const InflatedContent& content) : content_(content) {}

  void Read(std::int64_t offset, std::span<std::byte> out) override {
    const std::int64_t tail_begin = content_.size - std::ssize(content_.tail);
    if (offset >= tail_begin) {
      std::copy_n(content_.tail.begin() + (offset - tail_begin), out.size(), out.begin());
      return;
    }
    while (!out.empty()) {
      if (offset < window_begin_) Rewind();
      while (offset >= window_begin_ + std::ssize(window_)) Advance();
      const auto available = std::span(window_).subspan(offset - window_begin_);
      const std::size_t count = std::min(available.size(), out.size());
      std::copy_n(available.begin(), count, out.begin());
      out = out.subspan(count);
      offset += static_cast<std::int64_t>(count);
    }
  }

 private:
  void Rewind() {
    stream_.reset();
    window_begin_ = 0;
    window_.clear();
  }

  void Advance() try {
    if (!stream_) stream_ = std::make_unique<InflatingStream>(content_.codec, content_.compressed);
    window_begin_ += std::ssize(window_);
    window_.resize(std::min(kInflateWindowBytes, content_.size - window_begin_));
    if (stream_->Next(window_) < std::ssize(window_)) FailSize("fewer");
    if (window_begin_ + std::ssize(window_) < content_.size) return;
    std::byte surplus[1];
    if (stream_->Next(surplus) > 0) FailSize("more");
    stream_.reset();
  } catch (...) {
    Rewind();  // A later read must not be served from a half-filled window.
    throw;
  }

  [[noreturn]] void FailSize(std::string_view comparison) const {
    content_.compressed.Fail(Cat("the compressed data is damaged (it holds ", comparison,
                                 " than the recorded ", Count(content_.size, "byte"), ")"));
  }

  const InflatedContent& content_;
  std::unique_ptr<InflatingStream> stream_;
  std::vector<std::byte> window_;
  std::int64_t window_begin_ = 0;
};

class InflatingSource final : public ByteSource {
 public:
  explicit InflatingSource(InflatedContent content) : content_(std::move(content)) {}

  std::int64_t size() const override { return content_.size; }
  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<InflatingCursor>(content_);
  }
  ReadPattern pattern() const override { return {.sequential = true}; }

 private:
  InflatedContent content_;
};

}  // namespace

Region Inflated(Codec codec, const Region& compressed, std::int64_t size) {
  return compressed.DecodedAs(
      std::make_shared<InflatingSource>(InflatedContent{codec, compressed, size}));
}

std::optional<Region> InflatedToEnd(Codec codec, const Region& compressed, std::int64_t max_size) {
  InflatedContent content = {codec, compressed, 0};
  InflatingStream stream(codec, compressed);
  std::vector<std::byte> window(kInflateWindowBytes);
  std::vector<std::byte>& tail = content.tail;
  while (const std::int64_t count = stream.Next(window)) {
    content.size += count;
    if (content.size > max_size) return std::nullopt;
    const auto end = window.begin() + count;
    tail.insert(tail.end(), end - std::min(count, kRememberedTailBytes), end);
    tail.erase(tail.begin(), tail.end() - std::min(std::ssize(tail), kRememberedTailBytes));
  }
  return compressed.DecodedAs(std::make_shared<InflatingSource>(std::move(content)));
}

}  // namespace ckptest::detail
