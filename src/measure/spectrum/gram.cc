#include "measure/spectrum/gram.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>

#include "io/parallel.h"
#include "measure/spectrum/kernels.h"

namespace ckptest::detail {
namespace {

// Four strips of this depth stay in the L2 cache while the others pass by.
constexpr std::int64_t kGramDepth = 256;
constexpr std::int64_t kGramStripsPerTask = 4;
constexpr std::int64_t kCholeskyBlock = 8 * kStripWidth;

// Cuts a matrix P into strips of kStripWidth columns, each of which is contiguous.
template <class ValueAt>
void PackStrips(std::int64_t depth, std::int64_t columns, const ValueAt& value_at,
                std::vector<double>& strips) {
  strips.resize(depth * PaddedWidth(columns));
  ParallelFor(PaddedWidth(columns) / kStripWidth, [&](std::int64_t strip, int) {
    const std::int64_t first = strip * kStripWidth;
    double* out = strips.data() + first * depth;
    for (std::int64_t row = 0; row < depth; ++row) {
      for (std::int64_t column = first; column < first + kStripWidth; ++column) {
        *out++ = column < columns ? value_at(row, column) : 0;
      }
    }
  });
}

// Adds factor * P^T P to the square's blocks on and below its diagonal, from row and column
// `corner` on. Each block belongs to one task, so the sums do not depend on the threads.
void AddLowerProduct(const std::vector<double>& strips, std::int64_t depth, double factor,
                     PaddedMatrix<double>& square, std::int64_t corner) {
  const std::int64_t count = (square.width() - corner) / kStripWidth;
  const std::int64_t tasks = (count + kGramStripsPerTask - 1) / kGramStripsPerTask;
  ParallelFor(tasks, [&](std::int64_t task, int) {
    const std::int64_t end = count - task * kGramStripsPerTask;  // The longest rows first.
    for (std::int64_t top = 0; top < depth; top += kGramDepth) {
      const auto strip = [&](std::int64_t i) { return &strips[(i * depth + top) * kStripWidth]; };
      for (std::int64_t j = 0; j < end; ++j) {
        for (std::int64_t i = std::max(j, end - kGramStripsPerTask); i < end; ++i) {
          double* block = square.row(corner + i * kStripWidth) + corner + j * kStripWidth;
          AddStripProduct(strip(i), strip(j), std::min(kGramDepth, depth - top), factor, block,
                          square.width());
        }
      }
    }
  });
}

}  // namespace

GramMatrix::GramMatrix(std::int64_t columns)
    : columns_(columns), lower_(PaddedWidth(columns), columns) {
  lower_.AddRows(lower_.width());
}

void GramMatrix::Absorb(std::span<const double> rows) {
  const std::int64_t depth = std::ssize(rows) / columns_;
  PackStrips(
      depth, columns_,
      [&](std::int64_t row, std::int64_t column) { return rows[row * columns_ + column]; },
      strips_);
  AddLowerProduct(strips_, depth, 1, lower_, 0);
}

PaddedMatrix<double> GramMatrix::Finish() && {
  for (std::int64_t band = kStripWidth; band < lower_.width(); band += kStripWidth) {
    for (std::int64_t j = 0; j < band; ++j) {
      for (std::int64_t i = band; i < band + kStripWidth; ++i) lower_.row(j)[i] = lower_.row(i)[j];
    }
  }
  return std::move(lower_);
}

// Eigen is column-major, so it sees the lower triangle L as the upper triangle U = L^T. It does the
// thin parts; the bulk of the work is in AddLowerProduct, which has the CPU's widest vectors.
bool FactorShifted(double shift, PaddedMatrix<double>& gram) {
  const std::int64_t size = gram.width();
  Eigen::Map<Eigen::MatrixXd> all(gram.row(0), size, size);
  all = -all;
  all.diagonal().array() += shift;
  std::vector<double> strips;
  for (std::int64_t first = 0; first < size; first += kCholeskyBlock) {
    const std::int64_t depth = std::min(kCholeskyBlock, size - first);
    const std::int64_t rest = size - first - depth;
    const Eigen::LLT<Eigen::MatrixXd, Eigen::Upper> pivot(all.block(first, first, depth, depth));
    if (pivot.info() != Eigen::Success) return false;
    all.block(first, first, depth, depth) = pivot.matrixLLT();
    if (rest == 0) break;

    auto panel = all.block(first, first + depth, depth, rest);
    pivot.matrixL().solveInPlace(panel);
    PackStrips(depth, rest, panel, strips);
    AddLowerProduct(strips, depth, -1, gram, first + depth);
  }
  return true;
}

std::vector<double> SolveShifted(const PaddedMatrix<double>& factor, std::span<const double> x) {
  const Eigen::Map<const Eigen::MatrixXd> all(factor.row(0), factor.width(), factor.width());
  std::vector<double> solution(x.begin(), x.end());
  Eigen::Map<Eigen::VectorXd> in_place(solution.data(), factor.width());
  all.transpose().triangularView<Eigen::Lower>().solveInPlace(in_place);
  all.triangularView<Eigen::Upper>().solveInPlace(in_place);
  return solution;
}

}  // namespace ckptest::detail
