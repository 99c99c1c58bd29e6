#include "tensor/values.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "tensor/data.h"
#include "tensor/scan.h"

namespace ckptest::detail {
namespace {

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
      count = std::min<std::int64_t>(block - skipped, std::ssize(out));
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

void ReadAll(const Tensor& tensor, std::span<double> out) {
  ScanOne({tensor}, DecodeInto{tensor.dtype(), out});
}

}  // namespace ckptest::detail
