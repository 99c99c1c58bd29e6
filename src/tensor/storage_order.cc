#include "tensor/storage_order.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "tensor/gather.h"

namespace ckptest::detail {
namespace {

// Sums taken in another order differ in their last digits, which only a large gain is worth.
constexpr std::int64_t kMaxGatheredValues = 1 << 22;

// Empty unless the tensor is strided, with one value to an element.
std::vector<int> AxesByStride(const Tensor& tensor) {
  const TensorData& data = DataOf(tensor);
  if (!data.layout || Info(data.dtype).block_values != 1) return {};
  const std::vector<std::int64_t>& strides = data.layout->strides;
  std::vector<int> axes(strides.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::stable_sort(axes.begin(), axes.end(), [&](int a, int b) { return strides[a] > strides[b]; });
  return axes;
}

}  // namespace

StorageOrder::StorageOrder(Shape shape, std::vector<int> axes)
    : shape_(std::move(shape)), axes_(std::move(axes)) {}

std::optional<StorageOrder> StorageOrder::SharedBy(const Tensor& left, const Tensor& right) {
  if (left.size() <= kMaxGatheredValues) return std::nullopt;
  std::vector<int> axes = AxesByStride(left);
  if (std::is_sorted(axes.begin(), axes.end()) || axes != AxesByStride(right)) return std::nullopt;
  return StorageOrder(left.shape(), std::move(axes));
}

std::int64_t StorageOrder::RowMajorPosition(std::int64_t position) const {
  const std::vector<std::int64_t> strides = RowMajorStrides(shape_);
  std::int64_t row_major = 0;
  for (std::size_t i = axes_.size(); i-- > 0;) {
    row_major += position % shape_[axes_[i]] * strides[axes_[i]];
    position /= shape_[axes_[i]];
  }
  return row_major;
}

}  // namespace ckptest::detail
