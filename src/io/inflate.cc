#include "io/inflate.h"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "io/inflating_stream.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kInflateWindowBytes = 64 << 10;
constexpr std::int64_t kRememberedTailBytes = 2 << 10;
// Longer content is first only counted, so that a bomb is refused without being held.
constexpr std::int64_t kKeptUncountedBytes = 32 << 20;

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
  // Only inflating tells where in the stream a byte lies.
  void Foretell(std::int64_t, std::int64_t, Forecast& forecast) const override {
    const ByteSource& stream = *content_.compressed.bytes;
    if (stream.size() > 0) stream.Foretell(0, stream.size(), forecast);
  }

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
    tail.erase(tail.begin(),
               tail.end() - std::min<std::int64_t>(std::ssize(tail), kRememberedTailBytes));
  }
  return compressed.DecodedAs(std::make_shared<InflatingSource>(std::move(content)));
}

std::optional<std::string> InflateAll(Codec codec, const Region& compressed,
                                      std::int64_t max_size) {
  InflatingStream stream(codec, compressed);
  std::vector<char> window(kInflateWindowBytes);
  std::string content;
  std::int64_t size = 0;
  while (const std::int64_t count = stream.Next(std::as_writable_bytes(std::span(window)))) {
    size += count;
    if (size > max_size) return std::nullopt;
    if (size <= kKeptUncountedBytes) content.append(window.data(), count);
  }
  if (size == std::ssize(content)) return content;
  std::string().swap(content);
  return ReadString(*Inflated(codec, compressed, size).bytes, 0, size);
}

}  // namespace ckptest::detail
