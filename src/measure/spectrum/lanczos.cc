#include "measure/spectrum/lanczos.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "measure/spectrum/padded_matrix.h"

namespace ckptest::detail {
namespace {

constexpr double kChanceOfMissedEigenvalue = 1e-6;

// The operator as the Lanczos vectors see it. off_diagonal[i] joins steps i and i + 1.
struct LanczosTridiagonal {
  std::vector<double> diagonal;
  std::vector<double> off_diagonal;

  // Whether x I - T is positive definite, which its pivots tell.
  bool IsBelow(double x) const {
    double pivot = x - diagonal[0];
    for (std::size_t i = 1; i < diagonal.size() && pivot > 0; ++i) {
      pivot = x - diagonal[i] - off_diagonal[i - 1] * off_diagonal[i - 1] / pivot;
    }
    return pivot > 0;
  }

  double LargestByBisection() const {
    double low = *std::max_element(diagonal.begin(), diagonal.end());
    double high = low + 2 * *std::max_element(off_diagonal.begin(), off_diagonal.end());
    for (double x = std::midpoint(low, high); low < x && x < high; x = std::midpoint(low, high)) {
      (IsBelow(x) ? high : low) = x;
    }
    return low;
  }

  // A small residual shows only that some eigenvalue is near, not that none lies above. This does:
  // Lanczos vector j is p_j(A) applied to the start, for polynomials p_j that are orthonormal under
  // the start's squared components. So the component along an eigenvector whose eigenvalue is x or
  // more, for x above all of T's, has a square of at most 1 / (the sum of p_j(x)^2).
  bool LeavesLessWeightThan(double weight, double x) const {
    double previous = 0;
    double current = 1;
    double squares = 1;
    for (std::size_t j = 0; j < diagonal.size(); ++j) {
      const double back = j == 0 ? 0 : off_diagonal[j - 1] * previous;
      previous = current;
      current = ((x - diagonal[j]) * current - back) / off_diagonal[j];
      squares += current * current;
      if (squares * weight > 1) return true;
    }
    return false;
  }
};

double LanczosDot(std::span<const double> left, const double* right) {
  return std::inner_product(left.begin(), left.end(), right, 0.0);
}

void SubtractMultiple(double factor, const double* vector, std::span<double> from) {
  for (std::size_t i = 0; i < from.size(); ++i) from[i] -= factor * vector[i];
}

// Normal values, which point in a uniform direction. std::normal_distribution is not used because
// it differs between standard libraries.
std::vector<double> LanczosStart(std::int64_t dimension) {
  std::mt19937_64 bits(0x1a2c205);
  const auto uniform = [&] { return std::ldexp(static_cast<double>(bits() >> 11) + 0.5, -53); };
  std::vector<double> start(PaddedWidth(dimension));
  for (std::int64_t i = 0; i < dimension; ++i) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    start[i] = radius * std::cos(2 * std::numbers::pi * uniform());
  }
  return start;
}

}  // namespace

EigenvalueEstimate LargestEigenvalue(const SymmetricOperator& apply, std::int64_t dimension,
                                     double tolerance, std::int64_t max_steps) {
  // A random direction has a component below c / sqrt(dimension) with a chance of less than c.
  const double unlikely_weight = std::pow(kChanceOfMissedEigenvalue, 2) / dimension;
  PaddedMatrix<double> basis(std::min(max_steps, dimension), dimension);
  LanczosTridiagonal projected;
  std::vector<double> next = LanczosStart(dimension);
  double norm = std::sqrt(LanczosDot(next, next.data()));
  EigenvalueEstimate estimate;
  for (std::int64_t step = 0; step < max_steps && !estimate.settled; ++step) {
    const std::span<double> current(basis.AddRows(1), next.size());
    std::transform(next.begin(), next.end(), current.begin(), [&](double v) { return v / norm; });

    next = apply(current);
    if (step > 0) SubtractMultiple(norm, basis.row(step - 1), next);
    projected.diagonal.push_back(LanczosDot(next, current.data()));
    SubtractMultiple(projected.diagonal.back(), current.data(), next);
    // Rounding brings back directions that have been dealt with, which would be found again.
    SubtractMultiple(1, basis.NormalProduct(next).data(), next);
    norm = std::sqrt(LanczosDot(next, next.data()));
    projected.off_diagonal.push_back(norm);

    estimate.value = projected.LargestByBisection();
    estimate.settled =
        norm == 0 || step + 1 == dimension ||
        projected.LeavesLessWeightThan(unlikely_weight, estimate.value * (1 + tolerance));
  }
  return estimate;
}

}  // namespace ckptest::detail
