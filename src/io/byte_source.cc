#include "io/byte_source.h"

#include <algorithm>
#include <utility>

namespace ckptest::detail {
namespace {

class MemorySource final : public ByteSource {
 public:
  // With no owner, the bytes are borrowed.
  MemorySource(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
      : bytes_(bytes), owner_(std::move(owner)) {}

  std::int64_t size() const override { return std::ssize(bytes_); }

  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<Cursor>(bytes_);
  }

 private:
  class Cursor final : public ByteCursor {
   public:
    explicit Cursor(std::span<const std::byte> bytes) : bytes_(bytes) {}
    void Read(std::int64_t offset, std::span<std::byte> out) override {
      std::copy_n(bytes_.data() + offset, out.size(), out.data());
    }

   private:
    std::span<const std::byte> bytes_;
  };

  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

class SubrangeSource final : public ByteSource {
 public:
  SubrangeSource(Bytes whole, std::int64_t start, std::int64_t length)
      : whole_(std::move(whole)), start_(start), length_(length), nesting_(whole_->nesting()) {}

  // Directly on the whole, so that slices of slices do not pile up.
  Bytes Part(std::int64_t offset, std::int64_t length) const {
    return Subrange(whole_, start_ + offset, length);
  }

  std::int64_t size() const override { return length_; }
  Base base() const override { return {whole_.get(), start_}; }
  ReadPattern pattern() const override { return whole_->pattern(); }
  Nesting nesting() const override { return nesting_; }
  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override {
    whole_->Foretell(start_ + offset, length, forecast);
  }

  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<Cursor>(whole_->OpenCursor(), start_);
  }

 private:
  class Cursor final : public ByteCursor {
   public:
    Cursor(std::unique_ptr<ByteCursor> whole, std::int64_t start)
        : whole_(std::move(whole)), start_(start) {}
    void Read(std::int64_t offset, std::span<std::byte> out) override {
      whole_->Read(start_ + offset, out);
    }

   private:
    std::unique_ptr<ByteCursor> whole_;
    std::int64_t start_;
  };

  Bytes whole_;
  std::int64_t start_;
  std::int64_t length_;
  Nesting nesting_;
};

template <class T>
Bytes OwnVector(std::vector<T> items) {
  const auto owner = std::make_shared<const std::vector<T>>(std::move(items));
  return std::make_shared<MemorySource>(std::as_bytes(std::span(*owner)), owner);
}

}  // namespace

Bytes OwnedBytes(std::vector<std::byte> bytes) { return OwnVector(std::move(bytes)); }
Bytes OwnedBytes(std::vector<double> values) { return OwnVector(std::move(values)); }

Bytes BorrowedBytes(std::span<const std::byte> bytes) {
  return std::make_shared<MemorySource>(bytes, nullptr);
}

Bytes Subrange(Bytes source, std::int64_t offset, std::int64_t length) {
  if (offset == 0 && length == source->size()) return source;
  if (const auto* range = dynamic_cast<const SubrangeSource*>(source.get())) {
    return range->Part(offset, length);
  }
  return std::make_shared<SubrangeSource>(std::move(source), offset, length);
}

void ForetellShare(const ByteSource& source, const ByteSource& view, std::int64_t offset,
                   std::int64_t length, Forecast& forecast) {
  constexpr std::int64_t kLongestBlock = 512;  // A block is read whole, wherever the range ends.
  const double pace = static_cast<double>(source.size()) / static_cast<double>(view.size());
  const auto place = [&](std::int64_t at, std::int64_t margin) {
    const auto scaled = static_cast<std::int64_t>(pace * static_cast<double>(at));
    return std::clamp<std::int64_t>(scaled + margin, 0, source.size());
  };
  const std::int64_t begin = place(offset, -kLongestBlock);
  const std::int64_t end = place(offset + length, kLongestBlock);
  if (begin < end) source.Foretell(begin, end - begin, forecast);
}

std::string ReadString(const ByteSource& source, std::int64_t offset, std::int64_t length) {
  std::string text(length, '\0');
  if (length > 0) source.OpenCursor()->Read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace ckptest::detail
