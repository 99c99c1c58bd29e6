#include "checks/fidelity/faithful/factors.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>

#include "dtypes/dtype_table.h"
#include "models/decoding/windows.h"
#include "tensor/data.h"
#include "tensor/pieces.h"
#include "tensor/values.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kFewestFactors = 8;  // Fewer could agree by chance.
constexpr double kBeyondChance = 6;        // Standard deviations.

std::int64_t ColumnsOf(const Tensor& tensor) {
  return tensor.shape().size() < 2 ? 1 : tensor.shape().back();
}

Tensor ReadableAsFloats(const Tensor& tensor) {
  return Info(tensor.dtype()).to_float != nullptr ? tensor : tensor.Cast(DType::kF32);
}

// Calls visit(at, count, row, column) for each part of a row among `size` values from `first` on.
template <class Visit>
void ForEachRowPart(std::int64_t first, std::int64_t size, std::int64_t columns,
                    const Visit& visit) {
  for (std::int64_t at = 0; at < size;) {
    const std::int64_t column = (first + at) % columns;
    const std::int64_t count = std::min({size - at, columns - column, kPieceValues});
    visit(at, count, (first + at) / columns, column);
    at += count;
  }
}

struct FactorSums {
  DType subject;
  DType source;
  std::int64_t columns;
  Along along;
  std::vector<double> dots;
  std::vector<double> squares;
  std::int64_t values = 0;

  void Absorb(const Chunk& chunk) {
    values += chunk.count;
    using Values = std::span<const float>;
    ForEachPiecePair<float>(subject, source, chunk, [&](std::int64_t first, Values a, Values r) {
      ForEachRowPart(
          first, std::ssize(a), columns, [&](auto at, auto count, auto row, auto column) {
            if (along == Along::kColumns) {
              for (std::int64_t i = 0; i < count; ++i) {
                dots[column + i] += double{a[at + i]} * r[at + i];
                squares[column + i] += double{r[at + i]} * r[at + i];
              }
            } else {
              const auto theirs = r.begin() + at;
              dots[row] += std::transform_reduce(theirs, theirs + count, a.begin() + at, 0.0);
              squares[row] += std::transform_reduce(theirs, theirs + count, theirs, 0.0);
            }
          });
    });
  }

  void Merge(const FactorSums& later) {
    values += later.values;
    std::ranges::transform(dots, later.dots, dots.begin(), std::plus());
    std::ranges::transform(squares, later.squares, squares.begin(), std::plus());
  }
};

struct MultipliedSource final : ByteSource {
  MultipliedSource(const Tensor& values, std::span<const double> multipliers, Along axis)
      : tensor(ReadableAsFloats(values)),
        factors(multipliers.begin(), multipliers.end()),
        along(axis) {}

  std::int64_t size() const override { return Info(DType::kF32).BytesOf(tensor.size()); }
  ReadPattern pattern() const override { return PatternOver({&tensor, 1}, DType::kF32); }
  std::unique_ptr<ByteCursor> OpenCursor() const override;
  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override {
    ForetellShare(*BytesOf(tensor), *this, offset, length, forecast);
  }

  Tensor tensor;
  std::vector<float> factors;
  Along along;
};

class MultipliedCursor final : public ByteCursor {
 public:
  explicit MultipliedCursor(const MultipliedSource& source)
      : source_(source), window_(source.tensor), columns_(ColumnsOf(source.tensor)) {}

  void Read(std::int64_t offset, std::span<std::byte> bytes) override {
    const std::span out(reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float));
    const std::int64_t first = offset / std::int64_t{sizeof(float)};
    const bool by_row = source_.along == Along::kRows;
    ForEachRowPart(first, std::ssize(out), columns_,
                   [&](auto at, auto count, auto row, auto column) {
                     const float* in = window_.At(first + at, count);
                     const float* factors = &source_.factors[by_row ? row : column];
                     for (std::int64_t i = 0; i < count; ++i)
                       out[at + i] = in[i] * factors[by_row ? 0 : i];
                   });
  }

 private:
  const MultipliedSource& source_;
  FloatWindow window_;
  std::int64_t columns_;
};

std::unique_ptr<ByteCursor> MultipliedSource::OpenCursor() const {
  return std::make_unique<MultipliedCursor>(*this);
}

}  // namespace

bool MeasuredFactors::Follow(std::span<const double> others) const {
  if (others.size() != factors.size() || factors.size() < kFewestFactors) return false;
  const auto count = static_cast<double>(factors.size());
  // What is left of these factors by the best multiple of a pattern.
  const auto left_by = [&](const auto& pattern, double largest_weight) {
    double ours = 0;
    double both = 0;
    double theirs = 0;
    for (std::size_t i = 0; i < factors.size(); ++i) {
      const double weight = std::min(weights[i], largest_weight);
      ours += weight * factors[i] * factors[i];
      both += weight * factors[i] * pattern(i);
      theirs += weight * pattern(i) * pattern(i);
    }
    return ours - both * both / theirs + 1e-12 * ours;  // That much is the error of these sums.
  };
  const auto gain = [&](double largest_weight) {
    return left_by([](std::size_t) { return 1.0; }, largest_weight) /
           left_by([&](std::size_t i) { return others[i]; }, largest_weight);
  };
  // Mild factors are lost in the noise of each, but show in all together. No few may decide that.
  const double mean_weight = std::reduce(weights.begin(), weights.end()) / count;
  return gain(HUGE_VAL) > 2 || gain(mean_weight) > 1 + kBeyondChance * kBeyondChance / count;
}

MeasuredFactors MeasureFactors(const Tensor& subject, const Tensor& source, Along along,
                               double sample) {
  const Tensor ours = ReadableAsFloats(subject);
  const Tensor theirs = ReadableAsFloats(source);
  const std::int64_t columns = ColumnsOf(subject);
  const std::vector<double> zeros(along == Along::kColumns ? columns : subject.size() / columns);
  FactorSums sums = ScanOne({ours, theirs},
                            FactorSums{ours.dtype(), theirs.dtype(), columns, along, zeros, zeros},
                            along == Along::kColumns ? sample : 1);
  std::ranges::transform(
      sums.dots, sums.squares, sums.dots.begin(),
      [](double dot, double squares) { return squares > 0 ? dot / squares : 1; });
  return {std::move(sums.dots), std::move(sums.squares),
          std::max<std::int64_t>(sums.values / std::ssize(zeros), 1)};
}

Tensor Multiplied(const Tensor& tensor, std::span<const double> factors, Along along) {
  TensorData data = DeriveFrom(tensor, DType::kF32, tensor.shape());
  data.bytes = std::make_shared<MultipliedSource>(tensor, factors, along);
  data.encoding = tensor.encoding();
  return MakeTensor(std::move(data));
}

}  // namespace ckptest::detail
