// The view that rounds to another float type.
#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "ckptest/tensor.h"
#include "dtypes/floats.h"
#include "dtypes/type_text.h"
#include "tensor/data.h"
#include "tensor/values.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

class CastCursor final : public ByteCursor {
 public:
  CastCursor(const Tensor& input, DType dtype) : reader_(input), info_(Info(dtype)) {}

  void Read(std::int64_t offset, std::span<std::byte> out) override {
    const std::int64_t first = offset / info_.block_bytes * info_.block_values;
    const std::int64_t count = std::ssize(out) / info_.block_bytes * info_.block_values;
    for (std::int64_t at = 0; at < count; at += kValuesPerRead) {
      values_.resize(std::min(kValuesPerRead, count - at));
      reader_.Read(first + at, values_);
      EncodeFloats(info_.dtype, values_, out.data() + info_.BytesOf(at));
    }
  }

 private:
  ValueReader reader_;
  const DTypeInfo& info_;
  std::vector<double> values_;
};

// From quantised blocks to F32, with no detour through double.
class UnpackingCursor final : public ByteCursor {
 public:
  explicit UnpackingCursor(const Tensor& input)
      : info_(Info(input.dtype())), cursor_(BytesOf(input)->OpenCursor()) {}

  void Read(std::int64_t offset, std::span<std::byte> out) override {
    const std::int64_t block = info_.block_values;
    while (!out.empty()) {
      const std::int64_t first = offset / kFloatBytes;
      const std::int64_t skipped = first % block;
      const std::int64_t count = std::min(kValuesPerRead - skipped, std::ssize(out) / kFloatBytes);
      values_.resize((skipped + count + block - 1) / block * block);
      const std::span<std::byte> stored = stored_.Reserve(info_.BytesOf(std::ssize(values_)));
      cursor_->Read(info_.BytesOf(first), stored);
      Decode(info_.dtype, stored.data(), std::span(values_));
      std::memcpy(out.data(), values_.data() + skipped, count * kFloatBytes);
      offset += count * kFloatBytes;
      out = out.subspan(count * kFloatBytes);
    }
  }

 private:
  static constexpr std::int64_t kFloatBytes = sizeof(float);

  const DTypeInfo& info_;
  std::unique_ptr<ByteCursor> cursor_;
  ScratchBuffer stored_;
  std::vector<float> values_;
};

class CastSource final : public ByteSource {
 public:
  CastSource(const Tensor& input, DType dtype)
      : input_(input),
        dtype_(dtype),
        pattern_(PatternOver({&input, 1}, dtype)),
        nesting_(BytesOf(input)->nesting().UnderView(8 * std::min(input.size(), kValuesPerRead))) {}

  std::int64_t size() const override { return Info(dtype_).BytesOf(input_.size()); }
  ReadPattern pattern() const override { return pattern_; }
  Nesting nesting() const override { return nesting_; }
  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override {
    ForetellShare(*BytesOf(input_), *this, offset, length, forecast);
  }
  std::unique_ptr<ByteCursor> OpenCursor() const override {
    // A compressed source could not go back for a block that two reads share.
    if (dtype_ == DType::kF32 && Info(input_.dtype()).kind == DTypeKind::kQuantised &&
        !pattern_.sequential) {
      return std::make_unique<UnpackingCursor>(input_);
    }
    return std::make_unique<CastCursor>(input_, dtype_);
  }

 private:
  Tensor input_;
  DType dtype_;
  ReadPattern pattern_;
  Nesting nesting_;
};

// Whether the cast adds next to nothing to the error that the values have already.
bool KeepsEncoding(const Tensor& tensor, DType to) {
  const DTypeInfo& from = Info(tensor.dtype());
  const DTypeInfo& target = Info(to);
  if (target.block_bytes <= target.block_values) return false;
  return from.kind == DTypeKind::kQuantised || DataOf(tensor).decoded_from ||
         from.block_bytes < target.block_bytes * from.block_values;
}

}  // namespace
}  // namespace detail

Tensor Tensor::Cast(DType dtype) const {
  using detail::Cat, detail::DTypeKind, detail::Info;
  const std::string request = Cat("cannot cast ", detail::TypeText(this->dtype(), shape()), " to ");
  if (Info(dtype).kind != DTypeKind::kFloat) {
    throw UsageError(Cat(request, Name(dtype), ", which is not a float type"));
  }
  if (Info(this->dtype()).kind == DTypeKind::kComplex) {
    throw UsageError(Cat(request, Name(dtype), ": that would drop the imaginary parts"));
  }
  if (!detail::StorageBytes(dtype, shape())) {
    throw UsageError(Cat(request, Name(dtype), ": the values would not fill whole bytes"));
  }
  if (dtype == this->dtype()) return *this;
  detail::TensorData data = detail::DeriveFrom(*this, dtype, shape());
  if (detail::KeepsEncoding(*this, dtype)) data.encoding = encoding();
  if (data.unsupported.empty()) {
    data.bytes = std::make_shared<detail::CastSource>(*this, dtype);
  }
  return detail::MakeTensor(std::move(data));
}

}  // namespace ckptest
