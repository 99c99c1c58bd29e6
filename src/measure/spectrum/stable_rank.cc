// The spectral norm comes from the cheapest of three ways that settles it:
//
//   1. Lanczos iteration on the matrix itself, if it is large and fits in memory as floats;
//   2. otherwise, on its Gram matrix, which a tall matrix streams into;
//   3. if the largest singular values crowd together, as an orthogonalising optimizer's do, on the
//      inverse of the shifted Gram matrix, which spreads them out.
#include "measure/spectrum/stable_rank.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "ckptest/optimizers.h"
#include "ckptest/summary.h"
#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "io/float_environment.h"
#include "measure/spectrum/gram.h"
#include "measure/spectrum/lanczos.h"
#include "tensor/values.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

constexpr double kSpectralTolerance = 5e-7;
// Up to this shorter side, the Gram matrix is cheap, and so is iterating to the last digits.
constexpr std::int64_t kSmallSide = 384;
constexpr double kSmallSideTolerance = 1e-12;
constexpr std::int64_t kMaxHeldBytes = std::int64_t{256} << 20;

// A matrix with at least as many rows as columns, scaled by a power of two so that its largest
// value is near 1: then no square overflows, and none that matters underflows.
class ScaledTallMatrix {
 public:
  ScaledTallMatrix(const Tensor& matrix, double max_abs)
      : tall_(matrix.shape()[0] < matrix.shape()[1] ? matrix.Transposed() : matrix),
        rows_(tall_.shape()[0]),
        columns_(tall_.shape()[1]),
        scale_(std::ldexp(1.0, -std::max(std::ilogb(max_abs), -1022))) {}

  std::int64_t columns() const { return columns_; }

  bool IsWorthHolding() const {
    const std::int64_t bytes = rows_ * columns_ * std::int64_t{sizeof(float)};
    return columns_ > kSmallSide && (bytes <= kMaxHeldBytes || rows_ <= 2 * columns_);
  }

  // Rounding an F64 value to a float is unbiased, and moves the result by far less than 1e-7.
  PaddedMatrix<float> Floats() const {
    PaddedMatrix<float> held(rows_, columns_);
    ForEachBatch(1, [&](std::span<const double> batch) {
      for (auto row = batch.begin(); row != batch.end(); row += columns_) {
        std::copy(row, row + columns_, held.AddRows(1));
      }
    });
    return held;
  }

  PaddedMatrix<double> Gram() const {
    GramMatrix gram(columns_);
    ForEachBatch(256, [&](std::span<const double> batch) { gram.Absorb(batch); });
    return std::move(gram).Finish();
  }

 private:
  void ForEachBatch(std::int64_t min_rows,
                    const std::function<void(std::span<const double>)>& visit) const {
    constexpr std::int64_t kBatchValues = 1 << 17;
    const std::int64_t batch_rows = std::max(min_rows, kBatchValues / PaddedWidth(columns_));
    ValueReader reader(tall_);
    std::vector<double> batch;
    for (std::int64_t row = 0; row < rows_; row += batch_rows) {
      batch.resize(std::min(batch_rows, rows_ - row) * columns_);
      reader.Read(row * columns_, batch);
      for (double& value : batch) value *= scale_;
      visit(batch);
    }
  }

  Tensor tall_;
  std::int64_t rows_;
  std::int64_t columns_;
  double scale_;
};

// The squared spectral norm of `held`. It gives up after about as long as the third way takes.
template <class Value>
EigenvalueEstimate IterateOn(const PaddedMatrix<Value>& held, std::int64_t columns) {
  return LargestEigenvalue(
      [&](std::span<const double> x) { return held.NormalProduct(x); }, columns,
      columns <= kSmallSide ? kSmallSideTolerance : kSpectralTolerance,
      columns <= kSmallSide ? columns : std::max<std::int64_t>(256, columns / 16));
}

// `estimate` is a little below the Gram matrix's largest eigenvalue.
double RefineByInversion(const ScaledTallMatrix& matrix, std::optional<PaddedMatrix<double>> gram,
                         double estimate) {
  for (double margin = 1e-4;; margin *= 16, gram.reset()) {
    if (!gram) gram = matrix.Gram();
    const double shift = estimate * (1 + margin);
    if (!FactorShifted(shift, *gram)) continue;
    // The distance from the shift is at most `margin` of the whole, so it may be that much coarser.
    const EigenvalueEstimate inverse =
        LargestEigenvalue([&](std::span<const double> x) { return SolveShifted(*gram, x); },
                          matrix.columns(), kSpectralTolerance / margin, matrix.columns());
    return shift - 1 / inverse.value;
  }
}

double StableRankFromFloats(const ScaledTallMatrix& matrix) {
  double squares = 0;
  EigenvalueEstimate largest;
  {  // The floats make way for the Gram matrix.
    const PaddedMatrix<float> held = matrix.Floats();
    squares = std::transform_reduce(held.row(0), held.row(held.rows()), 0.0, std::plus(),
                                    [](double value) { return value * value; });
    largest = IterateOn(held, matrix.columns());
  }
  return squares /
         (largest.settled ? largest.value : RefineByInversion(matrix, std::nullopt, largest.value));
}

double StableRankFromGram(const ScaledTallMatrix& matrix) {
  PaddedMatrix<double> gram = matrix.Gram();
  double trace = 0;
  for (std::int64_t i = 0; i < gram.rows(); ++i) trace += gram.row(i)[i];
  const EigenvalueEstimate squared = IterateOn(gram, matrix.columns());
  const double largest = std::sqrt(squared.value);
  return trace / (squared.settled ? largest : RefineByInversion(matrix, std::move(gram), largest));
}

}  // namespace

StableRankResult MeasureStableRank(const Tensor& matrix) {
  const Shape shape = matrix.shape();
  if (shape.size() != 2 || matrix.size() == 0 || Info(matrix.dtype()).kind == DTypeKind::kComplex) {
    throw UsageError(Cat("the stable rank is that of a real matrix with some values, not of ",
                         TypeText(matrix.dtype(), shape),
                         shape.size() > 2 ? "; Reshaped or Slice makes a matrix of it" : ""));
  }
  const Summary stats = Summarize(matrix);
  if (stats.nonfinite > 0) return {{}, Cat("has ", Count(stats.nonfinite, "non-finite value"))};
  if (stats.zeros == stats.count) return {{}, "is all zero"};
  const auto shorter_side = static_cast<double>(std::min(shape[0], shape[1]));
  if (shorter_side == 1) return {1.0, ""};

  const ScaledTallMatrix scaled(matrix, stats.max_abs);
  const double rank =
      scaled.IsWorthHolding() ? StableRankFromFloats(scaled) : StableRankFromGram(scaled);
  return {std::clamp(rank, 1.0, shorter_side), ""};
}

}  // namespace detail

double StableRank(const Tensor& matrix) {
  const detail::DefaultFloatEnvironment environment;
  const detail::StableRankResult result = detail::MeasureStableRank(matrix);
  if (result.rank) return *result.rank;
  throw UsageError(detail::Cat(detail::TypeText(matrix.dtype(), matrix.shape()),
                               " has no stable rank: it ", result.obstacle));
}

}  // namespace ckptest
