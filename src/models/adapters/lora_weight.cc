#include "models/adapters/lora_weight.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "tensor/formula.h"
#include "tensor/gather.h"

namespace ckptest::detail {
namespace {

// A small tensor that is costly to compute. The first read computes all of it, and keeps it.
class RememberedSource final : public ByteSource {
 public:
  explicit RememberedSource(Bytes source) : source_(std::move(source)) {}

  std::int64_t size() const override { return source_->size(); }
  Nesting nesting() const override { return source_->nesting().UnderView(size()); }
  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<Cursor>(*this);
  }

 private:
  struct Cursor final : ByteCursor {
    explicit Cursor(const RememberedSource& of) : source(of) {}
    void Read(std::int64_t offset, std::span<std::byte> out) override {
      std::ranges::copy(source.All().subspan(offset, out.size()), out.begin());
    }
    const RememberedSource& source;
  };

  std::span<const std::byte> All() const {
    const std::lock_guard lock(mutex_);
    if (bytes_.empty()) {
      std::vector<std::byte> bytes(size());
      source_->OpenCursor()->Read(0, bytes);
      bytes_ = std::move(bytes);
    }
    return bytes_;
  }

  Bytes source_;
  mutable std::mutex mutex_;
  mutable std::vector<std::byte> bytes_;
};

Tensor Remembered(const Tensor& tensor) {
  return MakeTensor({.dtype = tensor.dtype(),
                     .shape = tensor.shape(),
                     .bytes = std::make_shared<RememberedSource>(BytesOf(tensor))});
}

// A product with ones sums along an axis, or repeats along it. They take no memory.
Tensor MatrixOfOnes(std::int64_t rows, std::int64_t columns) {
  const Shape shape = {rows, columns};
  const StridedLayout one = {OwnedBytes(std::vector{1.0}), 0, {0, 0}};
  return MakeTensor({.dtype = DType::kF64, .shape = shape, .bytes = Gather(8, shape, one)});
}

template <class Function>
Tensor CombinedBy(const Tensor& left, const Tensor& right, Function function) {
  return Elementwise({left, right}, [=](std::span<const double* const> in, std::span<double> out) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = function(in[0][i], in[1][i]);
  });
}

// PyTorch computes a narrower type in F32, so the result is rounded twice.
template <class Function>
Tensor StoredLike(const Tensor& weight, const Tensor& left, const Tensor& right,
                  Function function) {
  const auto in_float = [=](double x, double y) { return static_cast<float>(function(x, y)); };
  const Tensor values = weight.dtype() == DType::kF64 ? CombinedBy(left, right, function)
                                                      : CombinedBy(left, right, in_float);
  TensorData data = DeriveFrom(weight, weight.dtype(), weight.shape());
  data.bytes = BytesOf(values.Cast(weight.dtype()));
  return MakeTensor(std::move(data));
}

// For each value of `matrix`, what gives its row, or else its column, the length in `magnitude`.
Tensor DoraFactors(const Tensor& matrix, const Tensor& magnitude, bool by_row) {
  const std::int64_t rows = matrix.shape()[0];
  const std::int64_t columns = matrix.shape()[1];
  const Tensor squares = CombinedBy(matrix, matrix, std::multiplies());
  const auto ratio = [](double length, double sum) { return length / std::sqrt(sum); };
  if (by_row) {
    const Tensor sums = MatMul(squares, MatrixOfOnes(columns, 1));
    return MatMul(CombinedBy(magnitude.Reshaped({rows, 1}), sums, ratio), MatrixOfOnes(1, columns));
  }
  // Each row needs the sums over all of them.
  const Tensor sums = Remembered(MatMul(MatrixOfOnes(1, rows), squares));
  return MatMul(MatrixOfOnes(rows, 1), CombinedBy(magnitude.Reshaped({1, columns}), sums, ratio));
}

}  // namespace

Tensor WithLora(const Tensor& weight, const LoraFactors& lora, LoraLayout layout) {
  const Tensor a = lora.a.Reshaped({lora.a.shape()[0], -1});
  const Tensor b = lora.b.Reshaped({lora.b.shape()[0], -1});
  const bool by_row = layout == LoraLayout::kOutputsFirst;
  const Tensor product = by_row ? MatMul(b, a) : MatMul(a.Transposed(), b.Transposed());
  if (lora.magnitude) {
    const Tensor sum = weight.Reshaped(product.shape()) + lora.scale * product;
    return StoredLike(weight, sum, DoraFactors(sum, *lora.magnitude, by_row), std::multiplies());
  }
  // Only for an embedding does PEFT round the update before it adds it.
  if (layout == LoraLayout::kEmbedding) {
    return WithAddend(weight, 1, (lora.scale * product).Cast(weight.dtype()));
  }
  return WithAddend(weight, lora.scale, product);
}

Tensor WithAddend(const Tensor& weight, double scale, const Tensor& addend) {
  return StoredLike(weight, weight.Reshaped(addend.shape()), addend,
                    [=](double old, double added) { return old + scale * added; });
}

Tensor WithRows(const Tensor& weight, std::span<const std::int64_t> indices, const Tensor& rows) {
  const Shape shape = weight.shape();
  const Bytes old_rows = BytesOf(weight);
  const Bytes new_rows = BytesOf(rows.Cast(weight.dtype()));
  std::vector<Tile> tiles;
  const auto lay = [&](std::int64_t at, std::int64_t count, const Bytes& from, std::int64_t first) {
    tiles.push_back({{at, 0}, {count, shape[1]}, {from, first * shape[1], {shape[1], 1}}});
  };
  std::map<std::int64_t, std::int64_t> sources;
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) sources[indices[i]] = i;
  std::int64_t next = 0;
  for (const auto& [row, source] : sources) {
    lay(next, row - next, old_rows, next);
    lay(row, 1, new_rows, source);
    next = row + 1;
  }
  lay(next, shape[0] - next, old_rows, next);
  TensorData data = DeriveFrom(weight, weight.dtype(), shape);
  data.bytes = Assemble(Info(weight.dtype()).block_bytes, shape, std::move(tiles));
  return MakeTensor(std::move(data));
}

}  // namespace ckptest::detail
