#include "formats/onnx/repeated.h"

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "text/text.h"

namespace ckptest::detail {
namespace {

// Steps through the numbers of a field.
struct RepeatedPosition {
  WireRange rest;
  WireRange run = {};
  std::int64_t index = 0;

  bool HasNext(WireReader& wire, const RepeatedField& field) {
    while (run.size() == 0 && rest.size() > 0) {
      if (const WireField next = wire.NextField(rest); next.number == field.number) {
        run = next.content;
      }
    }
    return run.size() > 0;
  }

  std::uint64_t Next(WireReader& wire, const RepeatedField& field) {
    const std::uint64_t number = wire.NextNumber(run, field.type);
    ++index;
    return number;
  }
};

struct RepeatedNumbers {
  FilePtr file;
  RepeatedField field;
  std::int64_t count;
  int width;
  std::string what;
};

class RepeatedCursor final : public ByteCursor {
 public:
  explicit RepeatedCursor(const RepeatedNumbers& numbers)
      : numbers_(numbers), wire_(numbers.file), at_{numbers.field.message} {}

  void Read(std::int64_t offset, std::span<std::byte> out) override {
    const RepeatedField& field = numbers_.field;
    const std::int64_t first = offset / numbers_.width;
    if (first < at_.index) at_ = {field.message};
    for (auto next = out.begin(); next != out.end();) {
      if (!at_.HasNext(wire_, field)) RefuseCount("fewer");
      const std::uint64_t number = at_.Next(wire_, field);
      if (at_.index <= first) continue;
      for (int i = 0; i < numbers_.width; ++i) *next++ = static_cast<std::byte>(number >> (8 * i));
    }
    if (at_.index == numbers_.count && at_.HasNext(wire_, field)) RefuseCount("more");
  }

 private:
  [[noreturn]] void RefuseCount(std::string_view how) const {
    wire_.region().Fail(Cat(numbers_.what, " holds ", how, " values than its shape needs"));
  }

  const RepeatedNumbers& numbers_;
  WireReader wire_;
  RepeatedPosition at_;
};

class RepeatedSource final : public ByteSource {
 public:
  explicit RepeatedSource(RepeatedNumbers numbers) : numbers_(std::move(numbers)) {}

  std::int64_t size() const override { return numbers_.count * numbers_.width; }
  ReadPattern pattern() const override { return {.sequential = true}; }
  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<RepeatedCursor>(numbers_);
  }

 private:
  RepeatedNumbers numbers_;
};

class NarrowIntegerCursor final : public ByteCursor {
 public:
  NarrowIntegerCursor(const ByteSource& packed, int bits, bool is_signed)
      : cursor_(packed.OpenCursor()), bits_(bits), sign_(is_signed ? 1 << (bits - 1) : 0) {}

  void Read(std::int64_t offset, std::span<std::byte> out) override {
    std::int64_t bit = offset * bits_ % 8;
    packed_.resize((bit + std::ssize(out) * bits_ + 7) / 8);
    cursor_->Read(offset * bits_ / 8, packed_);
    for (std::byte& value : out) {
      const int code = std::to_integer<int>(packed_[bit / 8] >> (bit % 8)) & ((1 << bits_) - 1);
      value = static_cast<std::byte>((code ^ sign_) - sign_);
      bit += bits_;
    }
  }

 private:
  std::unique_ptr<ByteCursor> cursor_;
  int bits_;
  int sign_;
  std::vector<std::byte> packed_;
};

class NarrowIntegerSource final : public ByteSource {
 public:
  NarrowIntegerSource(Bytes packed, std::int64_t count, int bits, bool is_signed)
      : packed_(std::move(packed)), count_(count), bits_(bits), is_signed_(is_signed) {}

  std::int64_t size() const override { return count_; }
  ReadPattern pattern() const override { return packed_->pattern(); }
  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<NarrowIntegerCursor>(*packed_, bits_, is_signed_);
  }

 private:
  Bytes packed_;
  std::int64_t count_;
  int bits_;
  bool is_signed_;
};

}  // namespace

void RepeatedField::Add(const WireReader& wire, const WireField& field) {
  const bool is_packed = field.type == WireType::kBytes;
  const WireRange run = is_packed ? field.content : wire.Content(field, type);
  only_run = most == 0 ? std::optional(run) : std::nullopt;
  if (type == WireType::kVarint) {
    fewest += is_packed ? (run.size() + 9) / 10 : 1;
    most += is_packed ? run.size() : 1;
    return;
  }
  const int width = type == WireType::kFixed32 ? 4 : 8;
  if (run.size() % width != 0) wire.RefuseAsDamaged(run.begin, "a run of floats ends within one");
  fewest = most += run.size() / width;
}

void RepeatedField::CountExactly(WireReader& wire) {
  if (fewest == most) return;
  RepeatedPosition at = {message};
  while (at.HasNext(wire, *this)) at.Next(wire, *this);
  fewest = most = at.index;
}

Bytes RepeatedBytes(const FilePtr& file, const RepeatedField& field, std::int64_t count, int width,
                    std::string what) {
  return std::make_shared<RepeatedSource>(
      RepeatedNumbers{file, field, count, width, std::move(what)});
}

Bytes WidenedIntegers(Bytes packed, std::int64_t count, int bits, bool is_signed) {
  return std::make_shared<NarrowIntegerSource>(std::move(packed), count, bits, is_signed);
}

}  // namespace ckptest::detail
