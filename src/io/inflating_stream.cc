#include "io/inflating_stream.h"

#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <new>

#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {

// After the end of one member it starts on the next. It throws std::bad_alloc for a lack of memory.
class Decompressor {
 public:
  Decompressor() = default;
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  virtual ~Decompressor() = default;

  struct Progress {
    std::size_t consumed;
    std::size_t produced;
    bool member_ended;
    const char* error;  // Null if all is well.
  };
  virtual Progress Step(std::span<std::byte> in, std::span<std::byte> out) = 0;
};

namespace {

constexpr std::int64_t kInflateInputBytes = 32 << 10;

class ZlibDecompressor final : public Decompressor {
 public:
  explicit ZlibDecompressor(Codec codec) {
    // This is how zlib is told of the wrapper.
    const int window_bits = codec == Codec::kGzip ? MAX_WBITS + 16 : -MAX_WBITS;
    if (inflateInit2(&stream_, window_bits) != Z_OK) throw std::bad_alloc();
  }
  ~ZlibDecompressor() override { inflateEnd(&stream_); }

  Progress Step(std::span<std::byte> in, std::span<std::byte> out) override {
    stream_.next_in = reinterpret_cast<Bytef*>(in.data());
    stream_.avail_in = static_cast<uInt>(in.size());
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_STREAM_END) inflateReset(&stream_);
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
    if (ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation) throw std::bad_alloc();
    return {input.pos, output.pos, status == 0,
            ZSTD_isError(status) != 0 ? ZSTD_getErrorName(status) : nullptr};
  }

 private:
  ZSTD_DCtx* context_ = ZSTD_createDCtx();
};

std::unique_ptr<Decompressor> MakeDecompressor(Codec codec) {
  if (codec == Codec::kZstd) return std::make_unique<ZstdDecompressor>();
  return std::make_unique<ZlibDecompressor>(codec);
}

}  // namespace

InflatingStream::InflatingStream(Codec codec, const Region& compressed)
    : codec_(codec), compressed_(compressed) {}

InflatingStream::~InflatingStream() = default;

std::int64_t InflatingStream::Next(std::span<std::byte> out) try {
  if (!decompressor_) decompressor_ = MakeDecompressor(codec_);
  std::size_t filled = 0;
  while (filled < out.size() && !ended_) {
    Refill();
    const Decompressor::Progress step = decompressor_->Step(pending_, out.subspan(filled));
    if (step.error != nullptr) compressed_.Fail(Cat(Noun(), " is damaged (", step.error, ")"));
    pending_ = pending_.subspan(step.consumed);
    filled += step.produced;
    if (step.member_ended) {
      ended_ = !StartNextMember();
    } else if (step.consumed == 0 && step.produced == 0) {
      compressed_.Fail(Cat("truncated: ", Noun(), " stops before its end"));
    }
  }
  return static_cast<std::int64_t>(filled);
} catch (const std::bad_alloc&) {
  ThrowIoError(compressed_.file->path(),
               compressed_.Locate("there is not enough memory to inflate it"));
}

// A cursor holds a descriptor, and hundreds of streams may be alive, so none is kept.
void InflatingStream::Refill() {
  if (!pending_.empty() || read_ == compressed_.size()) return;
  input_.resize(std::min(kInflateInputBytes, compressed_.size() - read_));
  compressed_.bytes->OpenCursor()->Read(read_, input_);
  read_ += std::ssize(input_);
  pending_ = input_;
}

bool InflatingStream::StartNextMember() {
  if (codec_ != Codec::kGzip) return codec_ == Codec::kZstd && position() < compressed_.size();
  // Tape and block devices pad with zeros, which gzip itself accepts.
  for (Refill(); !pending_.empty() && pending_.front() == std::byte{0}; Refill()) {
    pending_ = pending_.subspan(1);
  }
  if (!pending_.empty() && pending_.front() != std::byte{0x1f}) {
    compressed_.Fail(Cat("other data follows the gzip stream, at byte ", position()));
  }
  return !pending_.empty();
}

std::string InflatingStream::Noun() const {
  return codec_ == Codec::kGzip ? "the gzip stream" : "the compressed data";
}

}  // namespace ckptest::detail
