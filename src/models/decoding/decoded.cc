#include "models/decoding/decoded.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "dtypes/dtype_table.h"
#include "models/decoding/kernels.h"
#include "models/decoding/rescalings.h"
#include "tensor/data.h"

namespace ckptest::detail {
namespace {

// A part is read through a window, which runs this far past the values that are asked for.
constexpr std::int64_t kMostWindowBytesAhead = 64 << 10;

class DecodingCursor final : public ByteCursor {
 public:
  DecodingCursor(const Decoding& decoding, std::int64_t values)
      : columns_(decoding.shape.back()),
        codes_(decoding.codes, values / columns_, columns_),
        rescalings_(decoding) {}

  void Read(std::int64_t offset, std::span<std::byte> bytes) override {
    std::span<float> out(reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float));
    const std::int64_t first = offset / std::int64_t{sizeof(float)};
    for (std::int64_t row = first / columns_, column = first % columns_; !out.empty();) {
      const std::int64_t count =
          std::min<std::int64_t>({std::ssize(out), columns_ - column, CodeReader::kMaxCount});
      Rescale(codes_.At(row, column, count), rescalings_.At(row, column, count), out.first(count));
      out = out.subspan(count);
      column += count;
      if (column == columns_) {
        column = 0;
        ++row;
      }
    }
  }

 private:
  std::int64_t columns_;
  CodeReader codes_;
  RescalingReader rescalings_;
};

Nesting NestingOf(const Decoding& decoding) {
  constexpr std::int64_t kWindowBytes = 512 << 10;
  Nesting parts = BytesOf(decoding.codes.stored)->nesting();
  for (const std::optional<Tensor>& part : {decoding.zeros, decoding.scales, decoding.offsets}) {
    if (part) parts = Nesting::Both(parts, BytesOf(*part)->nesting());
  }
  return parts.UnderView(kWindowBytes);
}

class DecodingSource final : public ByteSource {
 public:
  DecodingSource(Decoding decoding, std::int64_t values)
      : decoding_(std::move(decoding)), values_(values), nesting_(NestingOf(decoding_)) {}

  const Decoding& decoding() const { return decoding_; }
  Nesting nesting() const override { return nesting_; }
  std::int64_t size() const override { return values_ * std::int64_t{sizeof(float)}; }

  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<DecodingCursor>(decoding_, values_);
  }

  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override {
    const auto foretell = [&](const Tensor& part) {
      const ByteSource& stored = *BytesOf(part);
      const std::int64_t ahead = kMostWindowBytesAhead * CeilDivide(size(), stored.size());
      ForetellShare(stored, *this, offset, std::min(length + ahead, size() - offset), forecast);
    };
    foretell(decoding_.codes.stored);
    for (const auto* part : {&decoding_.zeros, &decoding_.scales, &decoding_.offsets}) {
      if (*part) foretell(**part);
    }
    if (!decoding_.group_index) return;
    const ByteSource& groups = *BytesOf(decoding_.group_index->groups);
    groups.Foretell(0, groups.size(), forecast);
  }

  // A task should span what the codes' source gathers at once.
  ReadPattern pattern() const override {
    const ByteSource& stored = *BytesOf(decoding_.codes.stored);
    ReadPattern pattern = stored.pattern();
    if (pattern.task_bytes > 0) {
      const auto growth = static_cast<std::uint64_t>(CeilDivide(size(), stored.size()));
      pattern.task_bytes *= static_cast<std::int64_t>(std::bit_ceil(growth));
    }
    return pattern;
  }

 private:
  Decoding decoding_;
  std::int64_t values_;
  Nesting nesting_;
};

}  // namespace

Tensor Decoded(Decoding decoding) {
  TensorData data = {.dtype = DType::kF32, .shape = decoding.shape};
  const std::int64_t values = ElementCount(data.shape).value();
  decoding.block.columns = std::min(decoding.block.columns, data.shape.back());
  data.bytes = values == 0 ? OwnedBytes(std::vector<std::byte>())
                           : std::make_shared<DecodingSource>(std::move(decoding), values);
  return MakeTensor(std::move(data));
}

const Decoding* DecodingOf(const Tensor& tensor) {
  const auto* source = dynamic_cast<const DecodingSource*>(DataOf(tensor).bytes.get());
  return source != nullptr && tensor.dtype() == DType::kF32 ? &source->decoding() : nullptr;
}

const Decoding* DecodingOfTransposed(const Tensor& tensor) {
  // The result belongs to the bytes, which `tensor` holds too.
  return DataOf(tensor).layout && tensor.shape().size() >= 2 ? DecodingOf(tensor.Transposed())
                                                             : nullptr;
}

Shape GridOf(Shape shape, ScaleBlock block) {
  shape.end()[-2] = CeilDivide(shape.end()[-2], block.rows);
  shape.back() = CeilDivide(shape.back(), block.columns);
  return shape;
}

Tensor Relabelled(const Tensor& tensor, DType dtype) {
  return MakeTensor({.dtype = dtype, .shape = tensor.shape(), .bytes = BytesOf(tensor)});
}

Tensor Constant(float value) { return Tensor::From({}, std::span(&value, 1)); }

}  // namespace ckptest::detail
