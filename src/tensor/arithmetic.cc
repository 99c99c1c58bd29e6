// Elementwise arithmetic on tensors and checkpoints.
#include <algorithm>
#include <utility>

#include "ckptest/checkpoint.h"
#include "tensor/arithmetic_kernels.h"
#include "tensor/data.h"
#include "tensor/formula.h"

namespace ckptest {
namespace {

using InputRuns = std::span<const double* const>;

Tensor PlusMultiple(const Tensor& left, double factor, const Tensor& right) {
  return detail::Elementwise({left, right}, [factor](InputRuns in, std::span<double> out) {
    detail::AddScaled(in[0], factor, in[1], out);
  });
}

Checkpoint PlusMultiple(const Checkpoint& left, double factor, const Checkpoint& right) {
  return detail::ZipEach(factor < 0 ? "operator-" : "operator+",
                         {{"the left side", left}, {"the right side", right}},
                         [factor](const std::string&, const std::vector<Tensor>& both) {
                           return PlusMultiple(both[0], factor, both[1]);
                         });
}

}  // namespace

Tensor operator+(const Tensor& left, const Tensor& right) { return PlusMultiple(left, 1, right); }
Tensor operator-(const Tensor& left, const Tensor& right) { return PlusMultiple(left, -1, right); }
Tensor operator-(const Tensor& tensor) { return -1.0 * tensor; }
Tensor operator*(const Tensor& tensor, double factor) { return factor * tensor; }

Tensor operator*(double factor, const Tensor& tensor) {
  return detail::Elementwise({tensor}, [factor](InputRuns in, std::span<double> out) {
    detail::AddScaled(nullptr, factor, in[0], out);
  });
}

Tensor Tensor::Map(std::function<double(double)> function) const {
  if (!function) throw UsageError("Map needs a function");
  return detail::Elementwise(
      {*this}, [function = std::move(function)](InputRuns in, std::span<double> out) {
        std::transform(in[0], in[0] + out.size(), out.begin(), std::cref(function));
      });
}

Checkpoint operator+(const Checkpoint& left, const Checkpoint& right) {
  return PlusMultiple(left, 1, right);
}

Checkpoint operator-(const Checkpoint& left, const Checkpoint& right) {
  return PlusMultiple(left, -1, right);
}

Checkpoint operator-(const Checkpoint& checkpoint) { return -1.0 * checkpoint; }
Checkpoint operator*(const Checkpoint& checkpoint, double factor) { return factor * checkpoint; }

Checkpoint operator*(double factor, const Checkpoint& checkpoint) {
  return detail::ViewEach(
      checkpoint, [factor](const std::string&, const Tensor& tensor) { return factor * tensor; });
}

}  // namespace ckptest
