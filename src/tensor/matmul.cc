// The lazy matrix product. It is computed in bands of rows, each from panels of the right operand.
#include <algorithm>
#include <utility>

#include "ckptest/tensor.h"
#include "dtypes/type_text.h"
#include "tensor/arithmetic_kernels.h"
#include "tensor/data.h"
#include "tensor/values.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

constexpr std::int64_t kProductBandValues = 1 << 18;  // 2 MiB of the result at a time.
constexpr std::int64_t kPanelValues = 1 << 19;        // A LoRA's A usually fits, and is read once.

class ProductSource final : public ByteSource {
 public:
  ProductSource(Tensor left, Tensor right)
      : left_(std::move(left)),
        right_(std::move(right)),
        rows_(left_.shape()[0]),
        depth_(left_.shape()[1]),
        columns_(right_.shape()[1]) {
    // A right side that is more than a panel is read again for each band. Counting a few of those
    // lets any product of two or three through, and stops a loop of them.
    Nesting rereads = BytesOf(right_)->nesting();
    if (right_.size() > kPanelValues && rows_ * columns_ > kProductBandValues)
      rereads.cursor_bytes *= 8;
    const std::int64_t buffered = std::min(rows_ * columns_, kProductBandValues) +
                                  std::min(left_.size(), kProductBandValues) +
                                  std::min(right_.size(), kPanelValues);
    nesting_ = Nesting::Both(BytesOf(left_)->nesting(), rereads).UnderView(8 * buffered);
  }

  std::int64_t size() const override { return rows_ * columns_ * 8; }
  ReadPattern pattern() const override { return {.task_bytes = kProductBandValues * 8}; }
  Nesting nesting() const override { return nesting_; }
  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override {
    ForetellShare(*BytesOf(left_), *this, offset, length, forecast);
    if (right_.size() > 0) BytesOf(right_)->Foretell(0, BytesOf(right_)->size(), forecast);
  }
  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<Cursor>(*this);
  }

 private:
  class Cursor final : public ByteCursor {
   public:
    explicit Cursor(const ProductSource& source)
        : source_(source), left_(source.left_), right_(source.right_) {}

    void Read(std::int64_t offset, std::span<std::byte> out) override {
      while (!out.empty()) {
        if (offset < band_offset_ || offset >= band_offset_ + 8 * std::ssize(band_)) {
          // A lone small read is a sample, and needs only the rows that it touches.
          const bool is_sample = offset != band_offset_ + 8 * std::ssize(band_) || band_.empty();
          ComputeBand(offset / 8, is_sample ? std::ssize(out) / 8 : kProductBandValues);
        }
        const auto held = std::as_bytes(std::span(band_)).subspan(offset - band_offset_);
        const std::size_t count = std::min(held.size(), out.size());
        std::copy_n(held.data(), count, out.data());
        out = out.subspan(count);
        offset += static_cast<std::int64_t>(count);
      }
    }

   private:
    // Computes the rows that hold `wanted` values from `first` on, or as many as make a band.
    void ComputeBand(std::int64_t first, std::int64_t wanted) {
      const std::int64_t columns = source_.columns_;
      const std::int64_t depth = source_.depth_;
      const std::int64_t end =
          std::min(first + wanted, (first / kProductBandValues + 1) * kProductBandValues);
      const std::int64_t first_row = first / columns;
      const std::int64_t rows = std::min(
          {(end + columns - 1) / columns - first_row, source_.rows_ - first_row,
           std::max<std::int64_t>(1, kProductBandValues / std::max<std::int64_t>(depth, 1))});
      std::vector<double> band = std::exchange(band_, {});
      band.assign(rows * columns, 0);
      left_rows_.resize(rows * depth);
      left_.Read(first_row * depth, left_rows_);

      const std::int64_t panel_rows = std::max<std::int64_t>(1, kPanelValues / columns);
      for (std::int64_t k = 0; k < depth; k += panel_rows) {
        const std::int64_t count = std::min(panel_rows, depth - k);
        LoadPanel(k, count);
        AddProduct({left_rows_.data() + k, depth}, {panel_.data(), PanelPitch()},
                   {band.data(), columns}, rows, count, columns);
      }
      band_offset_ = first_row * columns * 8;
      band_ = std::move(band);
    }

    // Padded, because rows that are a power of two apart would share a few cache sets.
    std::int64_t PanelPitch() const { return source_.columns_ + (source_.columns_ % 64 ? 0 : 16); }

    void LoadPanel(std::int64_t first_row, std::int64_t rows) {
      if (std::exchange(panel_first_row_, -1) != first_row) {
        const std::int64_t columns = source_.columns_;
        panel_.resize(rows * PanelPitch());
        for (std::int64_t row = 0; row < rows; ++row) {
          right_.Read((first_row + row) * columns,
                      std::span(panel_).subspan(row * PanelPitch(), columns));
        }
      }
      panel_first_row_ = first_row;
    }

    const ProductSource& source_;
    ValueReader left_;
    ValueReader right_;
    std::vector<double> left_rows_;
    std::vector<double> panel_;
    std::int64_t panel_first_row_ = -1;
    std::vector<double> band_;
    std::int64_t band_offset_ = 0;
  };

  Tensor left_;
  Tensor right_;
  std::int64_t rows_;
  std::int64_t depth_;
  std::int64_t columns_;
  Nesting nesting_;
};

bool IsRealMatrix(const Tensor& tensor) {
  return DataOf(tensor).shape.size() == 2 && Info(tensor.dtype()).kind != DTypeKind::kComplex;
}

}  // namespace
}  // namespace detail

Tensor MatMul(const Tensor& left, const Tensor& right) {
  using detail::TypeText;
  if (!detail::IsRealMatrix(left) || !detail::IsRealMatrix(right) ||
      left.shape()[1] != right.shape()[0] ||
      !detail::ElementCount({left.shape()[0], right.shape()[1]})) {
    throw UsageError(detail::Cat("MatMul needs real matrices [m,k] and [k,n], not ",
                                 TypeText(left.dtype(), left.shape()), " and ",
                                 TypeText(right.dtype(), right.shape())));
  }
  detail::TensorData data = {.dtype = DType::kF64, .shape = {left.shape()[0], right.shape()[1]}};
  data.unsupported = detail::DataOf(detail::DataOf(left).bytes ? right : left).unsupported;
  if (data.unsupported.empty()) data.bytes = std::make_shared<detail::ProductSource>(left, right);
  return detail::MakeTensor(std::move(data));
}

}  // namespace ckptest
