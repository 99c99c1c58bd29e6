#include "tensor/side_by_side.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "io/scratch_buffer.h"

namespace ckptest::detail {
namespace {

// Each part may be in a file of its own, which then has to be opened for each read.
constexpr std::int64_t kWantedPartBytes = 32 << 10;
constexpr std::int64_t kMostHeldBytes = 16 << 20;
constexpr std::int64_t kLineBytes = 64;

class SideBySideSource final : public ByteSource {
 public:
  SideBySideSource(std::int64_t rows, std::vector<Bytes> parts)
      : rows_(rows), parts_(std::move(parts)) {
    pattern_.task_bytes = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(
        std::min(std::ssize(parts_) * kWantedPartBytes, kMostHeldBytes)));
    for (const Bytes& part : parts_) {
      starts_.push_back(starts_.back() + part->size() / rows);
      pattern_.sequential = pattern_.sequential || part->pattern().sequential;
      nesting_ = Nesting::Either(nesting_, part->nesting());
    }
    nesting_ = nesting_.UnderView(std::min(size(), pattern_.task_bytes));
  }

  std::int64_t size() const override { return rows_ * row_bytes(); }
  ReadPattern pattern() const override { return pattern_; }
  Nesting nesting() const override { return nesting_; }
  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<Cursor>(*this);
  }

  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override {
    const std::int64_t first = offset / row_bytes();
    const std::int64_t rows = RowsUpTo(EndOfTask(offset + length - 1)) - first;
    for (std::size_t i = 0; i < parts_.size(); ++i)
      parts_[i]->Foretell(first * width(i), rows * width(i), forecast);
  }

 private:
  std::int64_t row_bytes() const { return starts_.back(); }
  std::int64_t width(std::size_t part) const { return starts_[part + 1] - starts_[part]; }
  std::int64_t EndOfTask(std::int64_t offset) const {
    return (offset / pattern_.task_bytes + 1) * pattern_.task_bytes;
  }
  std::int64_t RowsUpTo(std::int64_t end) const {
    return std::min(rows_, (end + row_bytes() - 1) / row_bytes());
  }

  class Cursor final : public ByteCursor {
   public:
    explicit Cursor(const SideBySideSource& source) : source_(source) {
      for (const Bytes& part : source.parts_) cursors_.push_back(part->OpenCursor());
    }

    void Read(std::int64_t offset, std::span<std::byte> out) override {
      // A lone small read is a sample, and the rest of its task would go unused.
      const bool is_sample = offset != expected_offset_ && out.size() < (16U << 10);
      expected_offset_ = offset + std::ssize(out);
      while (!out.empty()) {
        const std::int64_t row = offset / source_.row_bytes();
        if (row < first_row_ || row >= first_row_ + held_rows_) {
          Hold(row,
               source_.RowsUpTo(is_sample ? expected_offset_ : source_.EndOfTask(offset)) - row);
        }
        const std::int64_t count = Copy(row - first_row_, offset % source_.row_bytes(), out);
        offset += count;
        out = out.subspan(count);
      }
    }

   private:
    // With a line between them, since parts that are a power of two apart share a few cache sets.
    std::byte* HeldOf(std::size_t part) const {
      return held_ + source_.starts_[part] * held_rows_ +
             static_cast<std::int64_t>(part) * kLineBytes;
    }

    void Hold(std::int64_t first_row, std::int64_t rows) {
      first_row_ = -rows;  // Nothing is held, should a read throw.
      held_rows_ = rows;
      held_ = buffer_.Reserve(rows * source_.row_bytes() + cursors_.size() * kLineBytes).data();
      for (std::size_t i = 0; i < cursors_.size(); ++i) {
        cursors_[i]->Read(first_row * source_.width(i),
                          {HeldOf(i), static_cast<std::size_t>(rows * source_.width(i))});
      }
      first_row_ = first_row;
    }

    // Copies some whole rows, or what one part has of one row. Gives how many bytes that was.
    std::int64_t Copy(std::int64_t row, std::int64_t column, std::span<std::byte> out) const {
      const std::int64_t pitch = source_.row_bytes();
      const std::int64_t rows =
          column == 0 ? std::min(held_rows_ - row, std::ssize(out) / pitch) : 0;
      if (rows == 0) {
        const std::size_t part =
            std::ranges::upper_bound(source_.starts_, column) - source_.starts_.begin() - 1;
        const std::int64_t count =
            std::min<std::int64_t>(source_.starts_[part + 1] - column, std::ssize(out));
        std::memcpy(out.data(),
                    HeldOf(part) + row * source_.width(part) + column - source_.starts_[part],
                    count);
        return count;
      }
      for (std::size_t part = 0; part < cursors_.size(); ++part) {
        Prefetch(part + 8, row, rows);
        const std::int64_t width = source_.width(part);
        const std::byte* from = HeldOf(part) + row * width;
        std::byte* to = out.data() + source_.starts_[part];
        for (std::int64_t i = 0; i < rows; ++i)
          std::memcpy(to + i * pitch, from + i * width, width);
      }
      return rows * pitch;
    }

    // The parts are too many for the CPU to foresee them. GCC drops a call that only prefetches.
    [[gnu::always_inline]] void Prefetch(std::size_t part, std::int64_t row,
                                         std::int64_t rows) const {
      if (part >= cursors_.size()) return;
      const std::int64_t width = source_.width(part);
      for (std::int64_t at = 0; at < std::min(rows * width, 8 * kLineBytes); at += kLineBytes) {
        __builtin_prefetch(HeldOf(part) + row * width + at);
      }
    }

    const SideBySideSource& source_;
    std::vector<std::unique_ptr<ByteCursor>> cursors_;
    ScratchBuffer buffer_;
    std::byte* held_ = nullptr;
    std::int64_t first_row_ = 0;
    std::int64_t held_rows_ = 0;
    std::int64_t expected_offset_ = -1;
  };

  std::int64_t rows_;
  std::vector<Bytes> parts_;
  std::vector<std::int64_t> starts_ = {0};  // Of each part within a row, and then the row's end.
  ReadPattern pattern_;
  Nesting nesting_;
};

}  // namespace

Bytes SideBySide(std::int64_t rows, std::vector<Bytes> parts) {
  return std::make_shared<SideBySideSource>(rows, std::move(parts));
}

}  // namespace ckptest::detail
