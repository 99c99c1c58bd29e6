// Conversions to and from Eigen, in which a test can state any optimizer's mathematics:
//
//   const Checkpoint update = gradients.MapTensors([](const std::string&, const Tensor& gradient) {
//     return FromEigen(-1e-3 * ToEigen(gradient).rowwise().normalized());
//   });
//
// Both copy, so the matrix must fit in memory. Target: ckptest::matchers, or ckptest::core with
// Eigen3::Eigen.
#pragma once

#include <Eigen/Core>
#include <cstddef>
#include <cstdint>
#include <span>
#include <sstream>
#include <utility>
#include <vector>

#include "ckptest/tensor.h"

namespace ckptest {

// A vector gives one column, and a scalar a 1x1 matrix. Throws UsageError for a tensor that is
// complex or has more than two axes.
inline Eigen::MatrixXd ToEigen(const Tensor& tensor) {
  const Shape shape = tensor.shape();
  const std::int64_t rows = shape.empty() ? 1 : shape[0];
  const std::int64_t columns = shape.size() < 2 ? 1 : shape[1];
  if (shape.size() > 2 || tensor.size() != rows * columns) {
    std::ostringstream message;
    message << "ToEigen takes a real matrix, vector or scalar, not " << tensor
            << (shape.size() > 2 ? "; Reshaped or Slice makes a matrix of it" : "");
    throw UsageError(message.str());
  }
  Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> values(rows, columns);
  tensor.Read(0, std::span(values.data(), static_cast<std::size_t>(values.size())));
  return values;
}

// An F64 matrix from any dense matrix or array expression of real numbers. A column vector has the
// shape [n,1], which Reshaped({-1}) makes a vector.
template <class Derived>
Tensor FromEigen(const Eigen::DenseBase<Derived>& expression) {
  using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  std::vector<double> values(static_cast<std::size_t>(expression.size()));
  Eigen::Map<RowMajor>(values.data(), expression.rows(), expression.cols()) =
      expression.derived().matrix().template cast<double>();
  return {{expression.rows(), expression.cols()}, std::move(values)};
}

// The same for what only converts to a matrix, such as a diagonal or a triangular view.
inline Tensor FromEigen(const Eigen::MatrixXd& matrix) {
  return FromEigen<Eigen::MatrixXd>(matrix);
}

}  // namespace ckptest
