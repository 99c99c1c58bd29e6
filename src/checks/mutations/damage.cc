#include "checks/mutations/damage.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "tensor/gather.h"

namespace ckptest::detail {
namespace {

// A source with the bytes in [begin, end) set to one value.
class OverwrittenBytes final : public ByteSource {
 public:
  OverwrittenBytes(Bytes source, std::int64_t begin, std::int64_t end, std::byte fill)
      : source_(std::move(source)), begin_(begin), end_(end), fill_(fill) {}

  std::int64_t size() const override { return source_->size(); }
  ReadPattern pattern() const override { return source_->pattern(); }
  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override {
    source_->Foretell(offset, length, forecast);
  }
  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<Cursor>(*this);
  }

 private:
  class Cursor final : public ByteCursor {
   public:
    explicit Cursor(const OverwrittenBytes& owner)
        : owner_(owner), inner_(owner.source_->OpenCursor()) {}

    void Read(std::int64_t offset, std::span<std::byte> out) override {
      inner_->Read(offset, out);
      const auto place = [&](std::int64_t at) {
        return out.begin() + std::clamp<std::int64_t>(at - offset, 0, std::ssize(out));
      };
      std::fill(place(owner_.begin_), place(owner_.end_), owner_.fill_);
    }

   private:
    const OverwrittenBytes& owner_;
    std::unique_ptr<ByteCursor> inner_;
  };

  Bytes source_;
  std::int64_t begin_;
  std::int64_t end_;
  std::byte fill_;
};

std::int64_t StoredBlocks(const Tensor& tensor) {
  return tensor.size() / Info(tensor.dtype()).block_values;
}

Tensor WithOtherBytes(const Tensor& tensor, Bytes bytes) {
  return MakeTensor({.dtype = tensor.dtype(), .shape = tensor.shape(), .bytes = std::move(bytes)});
}

Tensor WithBlocksFilled(const Tensor& tensor, std::int64_t begin, std::int64_t end, int fill) {
  const int width = Info(tensor.dtype()).block_bytes;
  return WithOtherBytes(tensor, std::make_shared<OverwrittenBytes>(BytesOf(tensor), begin * width,
                                                                   end * width, std::byte(fill)));
}

std::optional<Tensor> IfDamaged(const Tensor& original, Tensor damaged) {
  if (!VisiblyDiffer(original, damaged)) return std::nullopt;
  return damaged;
}

bool HasPlainFloats(const Tensor& tensor) { return Info(tensor.dtype()).kind == DTypeKind::kFloat; }

bool BlockHasNaN(const Tensor& tensor, std::int64_t block) {
  std::vector<double> values(Info(tensor.dtype()).block_values);
  tensor.Read(block * std::ssize(values), values);
  return std::ranges::any_of(values, [](double value) { return std::isnan(value); });
}

}  // namespace

bool VisiblyDiffer(const Tensor& left, const Tensor& right) {
  const std::int64_t count = std::min<std::int64_t>(left.size(), 1024);
  std::vector<double> left_values(count);
  std::vector<double> right_values(count);
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  // The middle comes first, since the local faults lie there.
  for (const int quarter : {2, 0, 1, 3, 4}) {
    const std::int64_t first = (left.size() - count) * quarter / 4;
    left.Read(first, left_values);
    right.Read(first, right_values);
    if (!std::ranges::equal(left_values, right_values, same)) return true;
  }
  return false;
}

std::optional<Tensor> WithOneNaN(const Tensor& tensor) {
  const DTypeKind kind = Info(tensor.dtype()).kind;
  if (kind == DTypeKind::kInteger || kind == DTypeKind::kBool) return std::nullopt;
  const std::int64_t block = StoredBlocks(tensor) / 2;
  // All ones is NaN in most floats, and so in the scale of most blocks. 0x80 is that of FNUZ types.
  for (const int fill : {0xFF, 0x80}) {
    const Tensor damaged = WithBlocksFilled(tensor, block, block + 1, fill);
    if (BlockHasNaN(damaged, block)) return IfDamaged(tensor, damaged);
  }
  return std::nullopt;
}

std::optional<Tensor> WithGarbageBurst(const Tensor& tensor) {
  constexpr int kHugeButFinite = 0x7B;  // In every float type, and so in every block's scale.
  constexpr std::int64_t kBurstValues = 32;
  if (tensor.dtype() == DType::kBOOL) return std::nullopt;
  const std::int64_t blocks = StoredBlocks(tensor);
  const std::int64_t length = std::max<std::int64_t>(
      1, std::min(blocks / 16, kBurstValues / Info(tensor.dtype()).block_values));
  return IfDamaged(tensor,
                   WithBlocksFilled(tensor, blocks / 2, blocks / 2 + length, kHugeButFinite));
}

std::optional<Tensor> WithZeroRun(const Tensor& tensor) {
  const std::int64_t blocks = StoredBlocks(tensor);
  if (blocks < 3) return std::nullopt;
  return IfDamaged(tensor, WithBlocksFilled(tensor, blocks / 3, blocks - blocks / 3, 0));
}

std::optional<Tensor> WithAllZero(const Tensor& tensor) {
  return IfDamaged(tensor, WithBlocksFilled(tensor, 0, StoredBlocks(tensor), 0));
}

std::optional<Tensor> WithHalvesExchanged(const Tensor& tensor) {
  const std::int64_t blocks = StoredBlocks(tensor);
  if (blocks % 2 != 0) return std::nullopt;
  const std::int64_t half = blocks / 2;
  const Bytes& bytes = BytesOf(tensor);
  const std::vector<Tile> halves = {{{0}, {half}, {bytes, half, {1}}},
                                    {{half}, {half}, {bytes, 0, {1}}}};
  const int width = Info(tensor.dtype()).block_bytes;
  return IfDamaged(tensor, WithOtherBytes(tensor, Assemble(width, {blocks}, halves)));
}

std::optional<Tensor> WithStorageTransposed(const Tensor& tensor) {
  const Shape shape = tensor.shape();
  if (shape.size() < 2) return std::nullopt;
  const DTypeInfo& info = Info(tensor.dtype());
  const std::int64_t row_values = shape.back() * info.values_per_element();
  if (row_values % info.block_values != 0) return std::nullopt;
  const std::int64_t rows = shape[shape.size() - 2];
  const std::int64_t columns = row_values / info.block_values;
  const Shape transposed = {StoredBlocks(tensor) / (rows * columns), columns, rows};
  const StridedLayout layout = {BytesOf(tensor), 0, {rows * columns, 1, columns}};
  return IfDamaged(tensor, WithOtherBytes(tensor, Gather(info.block_bytes, transposed, layout)));
}

std::optional<Tensor> WithValuesDoubled(const Tensor& tensor) {
  if (!HasPlainFloats(tensor)) return std::nullopt;
  return IfDamaged(tensor, (2 * tensor).Cast(tensor.dtype()));
}

std::optional<Tensor> WithOneAdded(const Tensor& tensor) {
  if (!HasPlainFloats(tensor)) return std::nullopt;
  return IfDamaged(tensor, tensor.Map([](double value) { return value + 1; }).Cast(tensor.dtype()));
}

std::optional<Tensor> WithPrecisionLost(const Tensor& tensor) {
  if (!HasPlainFloats(tensor)) return std::nullopt;
  for (const DType narrow : {DType::kBF16, DType::kF8_E5M2}) {
    // A cast would give the fault away, by its encoding.
    const Tensor narrowed =
        WithOtherBytes(tensor, BytesOf(tensor.Cast(narrow).Cast(tensor.dtype())));
    if (auto damaged = IfDamaged(tensor, narrowed)) return damaged;
  }
  return std::nullopt;
}

}  // namespace ckptest::detail
