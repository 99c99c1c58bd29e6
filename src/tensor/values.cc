#include "tensor/values.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "dtypes/floats.h"
#include "dtypes/type_text.h"
#include "tensor/data.h"
#include "tensor/pieces.h"
#include "tensor/scan.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

constexpr std::int64_t kValuesPerRead = 16384;

// Small enough that the runs of several inputs stay in the L1 cache together.
constexpr std::int64_t kValuesPerRun = 512;

// A source whose bytes are computed from tensors, position by position.
template <class Cursor, class Recipe>
class ComputedSource final : public ByteSource {
 public:
  ComputedSource(std::span<const Tensor> inputs, DType dtype, Recipe recipe)
      : size_(Info(dtype).BytesOf(inputs[0].size())),
        pattern_(PatternOver(inputs, dtype)),
        recipe_(std::move(recipe)) {}

  std::int64_t size() const override { return size_; }
  ReadPattern pattern() const override { return pattern_; }
  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<Cursor>(recipe_);
  }

 private:
  std::int64_t size_;
  ReadPattern pattern_;
  Recipe recipe_;
};

struct Formula {
  std::vector<Tensor> inputs;
  ElementwiseFunction function;
};

class FormulaCursor final : public ByteCursor {
 public:
  explicit FormulaCursor(const Formula& formula)
      : function_(formula.function), runs_(formula.inputs.size()) {
    for (const Tensor& tensor : formula.inputs) {
      Input& input = inputs_.emplace_back();
      input.info = &Info(tensor.dtype());
      input.cursor = BytesOf(tensor)->OpenCursor();
      alignment_ = std::max<std::int64_t>(alignment_, input.info->block_values);
    }
  }

  void Read(std::int64_t offset, std::span<std::byte> out) override {
    const std::int64_t begin = offset / 8;
    const std::int64_t end = begin + std::ssize(out) / 8;
    const std::int64_t aligned_end = (end + alignment_ - 1) / alignment_ * alignment_;
    for (std::int64_t at = begin - begin % alignment_; at < end; at += kValuesPerRead) {
      const std::int64_t count = std::min(kValuesPerRead, aligned_end - at);
      for (Input& input : inputs_) {
        input.bytes = input.buffer.Reserve(input.info->BytesOf(count));
        input.cursor->Read(input.info->BytesOf(at), input.bytes);
      }
      for (std::int64_t run = 0; run < count; run += kValuesPerRun) {
        const std::int64_t length = std::min(kValuesPerRun, count - run);
        const std::int64_t from = std::max(begin, at + run);
        const std::int64_t to = std::min(end, at + run + length);
        DecodeRuns(run, length, from - at - run);
        Compute(out.subspan((from - begin) * 8, (to - from) * 8));
      }
    }
  }

 private:
  struct Input {
    const DTypeInfo* info = nullptr;
    std::unique_ptr<ByteCursor> cursor;
    ScratchBuffer buffer;
    std::span<std::byte> bytes;
    alignas(64) std::array<double, kValuesPerRun> decoded;
  };

  void DecodeRuns(std::int64_t first, std::int64_t count, std::int64_t skipped) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      Input& input = inputs_[i];
      const std::byte* bytes = input.bytes.data() + input.info->BytesOf(first);
      if (input.info->dtype == DType::kF64) {
        runs_[i] = reinterpret_cast<const double*>(bytes) + skipped;
      } else {
        Decode(input.info->dtype, bytes, std::span(input.decoded).first(count));
        runs_[i] = input.decoded.data() + skipped;
      }
    }
  }

  void Compute(std::span<std::byte> out) {
    if (reinterpret_cast<std::uintptr_t>(out.data()) % alignof(double) == 0) {
      return function_(runs_, {reinterpret_cast<double*>(out.data()), out.size() / 8});
    }
    std::array<double, kValuesPerRun> aligned;
    function_(runs_, {aligned.data(), out.size() / 8});
    std::copy_n(reinterpret_cast<const std::byte*>(aligned.data()), out.size(), out.data());
  }

  const ElementwiseFunction& function_;
  std::vector<Input> inputs_;
  std::vector<const double*> runs_;
  std::int64_t alignment_ = 1;  // Whole blocks of every input.
};

struct CastRecipe {
  Tensor input;
  DType dtype;
};

class CastCursor final : public ByteCursor {
 public:
  explicit CastCursor(const CastRecipe& recipe)
      : reader_(recipe.input), info_(Info(recipe.dtype)) {}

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

struct DecodeInto {
  DType dtype;
  std::span<double> out;

  void Absorb(const Chunk& chunk) const {
    Decode(dtype, chunk.bytes[0].data(), out.subspan(chunk.first, chunk.count));
  }
  void Merge(const DecodeInto&) const {}
};

}  // namespace

ValueReader::ValueReader(Tensor tensor)
    : tensor_(std::move(tensor)),
      info_(&Info(tensor_.dtype())),
      cursor_(BytesOf(tensor_)->OpenCursor()) {}

void ValueReader::Read(std::int64_t first, std::span<double> out) {
  const std::int64_t block = info_->block_values;
  while (!out.empty()) {
    const std::int64_t skipped = first % block;
    std::int64_t count = std::min(kValuesPerRead, std::ssize(out) / block * block);
    if (skipped == 0 && count > 0) {
      ReadWholeBlocks(first, out.first(count));
    } else {
      if (std::exchange(block_first_, -1) != first - skipped) {
        block_.resize(block);
        ReadWholeBlocks(first - skipped, block_);
      }
      block_first_ = first - skipped;
      count = std::min(block - skipped, std::ssize(out));
      std::copy_n(block_.begin() + skipped, count, out.begin());
    }
    first += count;
    out = out.subspan(count);
  }
}

void ValueReader::ReadWholeBlocks(std::int64_t first, std::span<double> out) {
  const std::int64_t offset = info_->BytesOf(first);
  if (info_->dtype == DType::kF64) return cursor_->Read(offset, std::as_writable_bytes(out));
  const std::span<std::byte> raw = raw_.Reserve(info_->BytesOf(std::ssize(out)));
  cursor_->Read(offset, raw);
  Decode(info_->dtype, raw.data(), out);
}

ReadPattern PatternOver(std::span<const Tensor> inputs, DType dtype) {
  ReadPattern pattern;
  for (const Tensor& input : inputs) {
    const ReadPattern own = BytesOf(input)->pattern();
    const DTypeInfo& info = Info(input.dtype());
    pattern.sequential = pattern.sequential || own.sequential;
    if (own.task_bytes == 0) continue;
    const std::int64_t values = own.task_bytes / info.block_bytes * info.block_values;
    const auto bytes = std::bit_ceil(static_cast<std::uint64_t>(Info(dtype).BytesOf(values)));
    pattern.task_bytes = std::max(pattern.task_bytes, static_cast<std::int64_t>(bytes));
  }
  return pattern;
}

Tensor Elementwise(std::vector<Tensor> inputs, ElementwiseFunction function) {
  const Tensor first = inputs.at(0);
  const bool is_complex = Info(first.dtype()).kind == DTypeKind::kComplex;
  TensorData data = DeriveFrom(first, is_complex ? DType::kC128 : DType::kF64, first.shape());
  for (const Tensor& input : inputs) {
    if (DataOf(input).shape != data.shape || input.size() != first.size()) {
      throw UsageError(Cat("the operands' shapes differ, and nothing broadcasts: ",
                           TypeText(first.dtype(), data.shape), " and ",
                           TypeText(input.dtype(), input.shape())));
    }
    if (!DataOf(input).bytes) data.unsupported = DataOf(input).unsupported;
  }
  if (data.unsupported.empty()) {
    data.bytes = std::make_shared<ComputedSource<FormulaCursor, Formula>>(
        inputs, data.dtype, Formula{inputs, std::move(function)});
  }
  return MakeTensor(std::move(data));
}

void ReadAll(const Tensor& tensor, std::span<double> out) {
  ScanOne({tensor}, DecodeInto{tensor.dtype(), out});
}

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
  if (data.unsupported.empty()) {
    data.bytes = std::make_shared<detail::ComputedSource<detail::CastCursor, detail::CastRecipe>>(
        std::span(this, 1), dtype, detail::CastRecipe{*this, dtype});
  }
  return detail::MakeTensor(std::move(data));
}

}  // namespace ckptest
