// The views that move a tensor's values about. They move whole blocks, and so keep the dtype,
// unless a block would have to be cut.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "ckptest/tensor.h"
#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "tensor/data.h"
#include "tensor/gather.h"
#include "text/text.h"

namespace ckptest {

using detail::Cat;
using detail::DataOf;
using detail::ShapeText;
using detail::StridedLayout;
using detail::TensorData;

namespace {

[[noreturn]] void RefuseView(const Tensor& tensor, const std::string& view,
                             const std::string& why) {
  throw UsageError(
      Cat(view, " does not fit ", detail::TypeText(tensor.dtype(), tensor.shape()), ": ", why));
}

std::size_t AxisIndex(const Tensor& tensor, const char* view, int axis) {
  const auto rank = static_cast<int>(DataOf(tensor).shape.size());
  if (axis < -rank || axis >= rank) RefuseView(tensor, view, Cat("it has no axis ", axis));
  return axis < 0 ? axis + rank : axis;
}

std::int64_t ElementsPerBlock(const Tensor& tensor) {
  const detail::DTypeInfo& info = detail::Info(tensor.dtype());
  return info.block_values / info.values_per_element();
}

bool HasWholeBlockRows(const Tensor& tensor) {
  const Shape& shape = DataOf(tensor).shape;
  return shape.empty() || shape.back() % ElementsPerBlock(tensor) == 0;
}

Shape InBlocks(const Tensor& tensor, Shape shape) {
  if (!shape.empty()) shape.back() /= ElementsPerBlock(tensor);
  return shape;
}

// F32 holds the values of every type that has blocks, exactly.
Tensor Unpacked(const Tensor& tensor) {
  TensorData data = DataOf(tensor.Cast(DType::kF32));
  if (detail::Info(tensor.dtype()).kind == detail::DTypeKind::kQuantised)
    data.decoded_from = tensor;
  return detail::MakeTensor(std::move(data));
}

TensorData RearrangedFrom(const Tensor& tensor, Shape shape) {
  TensorData data = detail::DeriveFrom(tensor, tensor.dtype(), std::move(shape));
  data.encoding = DataOf(tensor).encoding;
  data.decoded_from = DataOf(tensor).decoded_from;
  return data;
}

StridedLayout LayoutOf(const Tensor& tensor) {
  const TensorData& data = DataOf(tensor);
  if (data.layout) return *data.layout;
  return {data.bytes, 0, detail::RowMajorStrides(InBlocks(tensor, data.shape))};
}

Tensor Restrided(const Tensor& tensor, Shape shape, StridedLayout layout) {
  const TensorData& source = DataOf(tensor);
  const Shape blocks = InBlocks(tensor, shape);
  const int block_bytes = detail::Info(source.dtype).block_bytes;
  TensorData data = RearrangedFrom(tensor, std::move(shape));
  if (!source.bytes) return detail::MakeTensor(std::move(data));

  data.bytes = detail::Gather(block_bytes, blocks, layout);
  if (!detail::IsRowMajor(blocks, layout.strides)) {
    data.layout = std::move(layout);
  } else if (!source.layout && source.origin && source.origin->offset) {
    data.origin->offset = *source.origin->offset + layout.offset * block_bytes;
  }
  return detail::MakeTensor(std::move(data));
}

// `shape` with its first axis replaced.
Shape WithRows(Shape shape, std::initializer_list<std::int64_t> new_axes) {
  shape.erase(shape.begin());
  shape.insert(shape.begin(), new_axes);
  return shape;
}

// A tensor has room for one quantised tensor behind it. For several, an empty one stands in, which
// has them as its companions.
std::optional<Tensor> QuantisedBehind(const std::vector<Tensor>& parts) {
  std::map<std::string, Tensor> behind;
  for (const Tensor& part : parts) {
    const std::optional<Tensor>& quantised = DataOf(part).decoded_from;
    if (!quantised) continue;
    const auto is_same = [&](const auto& known) {
      return &DataOf(known.second) == &DataOf(*quantised);
    };
    if (std::ranges::any_of(behind, is_same)) continue;
    const std::optional<detail::Origin>& origin = DataOf(*quantised).origin;
    const bool is_named = origin && !behind.contains(origin->name);
    behind.emplace(is_named ? origin->name : Cat("part ", &part - parts.data()), *quantised);
  }
  if (behind.empty()) return std::nullopt;
  if (behind.size() == 1) return behind.begin()->second;
  TensorData stand_in = DataOf(Tensor({0}, {}));
  stand_in.with_companions = Checkpoint(std::move(behind));
  return detail::MakeTensor(std::move(stand_in));
}

// In double, which holds the values of parts of any dtypes.
Tensor Widened(const Tensor& part) {
  TensorData data = DataOf(1.0 * part);
  const bool is_quantised = detail::Info(part.dtype()).kind == detail::DTypeKind::kQuantised;
  data.decoded_from = is_quantised ? part : DataOf(part).decoded_from;
  data.encoding = part.encoding();
  return detail::MakeTensor(std::move(data));
}

void RequireJoinable(std::int64_t groups, const std::vector<Tensor>& parts) {
  if (groups < 1 || parts.empty()) throw UsageError("JoinRows needs a group and a part, or more");
  const Shape first = parts[0].shape();
  for (const Tensor& part : parts) {
    const Shape shape = part.shape();
    if (shape.empty() || shape[0] % groups != 0) {
      RefuseView(part, "JoinRows", Cat("its rows do not divide into ", groups, " groups"));
    }
    if (!std::equal(shape.begin() + 1, shape.end(), first.begin() + 1, first.end()) ||
        detail::Info(part.dtype()).values_per_element() !=
            detail::Info(parts[0].dtype()).values_per_element()) {
      RefuseView(part, "JoinRows",
                 Cat("its rows differ from those of ", detail::TypeText(parts[0].dtype(), first)));
    }
  }
}

}  // namespace

Tensor Tensor::Reshaped(Shape shape) const {
  const TensorData& source = DataOf(*this);
  const std::string view = Cat("Reshaped(", ShapeText(shape), ")");
  const std::int64_t elements = detail::ElementCount(source.shape).value_or(0);
  if (const auto free = std::find(shape.begin(), shape.end(), -1); free != shape.end()) {
    *free = 1;
    const std::int64_t others = detail::ElementCount(shape).value_or(0);
    *free = others > 0 ? elements / others : -1;
  }
  if (detail::ElementCount(shape) != elements) {
    RefuseView(*this, view, Cat("it has ", detail::Count(elements, "element")));
  }
  if (source.bytes && !detail::StorageBytes(source.dtype, shape)) {
    return Unpacked(*this).Reshaped(std::move(shape));
  }
  TensorData data = RearrangedFrom(*this, std::move(shape));
  data.bytes = source.bytes;
  data.origin = source.origin;
  return detail::MakeTensor(std::move(data));
}

Tensor Tensor::Permuted(std::vector<int> axes) const {
  const Shape& from = DataOf(*this).shape;
  std::vector<std::size_t> order;
  order.reserve(axes.size());
  for (const int axis : axes) order.push_back(AxisIndex(*this, "Permuted", axis));
  std::vector<std::size_t> identity(from.size());
  std::iota(identity.begin(), identity.end(), 0);
  if (!std::is_permutation(order.begin(), order.end(), identity.begin(), identity.end())) {
    RefuseView(*this, "Permuted", "it must name each axis once");
  }
  if (order == identity) return *this;
  if (ElementsPerBlock(*this) > 1 &&
      (order.back() != identity.back() || !HasWholeBlockRows(*this))) {
    return Unpacked(*this).Permuted(std::move(axes));
  }
  const StridedLayout stored = LayoutOf(*this);
  StridedLayout layout = stored;
  Shape shape(from.size());
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    shape[axis] = from[order[axis]];
    layout.strides[axis] = stored.strides[order[axis]];
  }
  return Restrided(*this, std::move(shape), std::move(layout));
}

Tensor Tensor::Transposed() const {
  std::vector<int> axes(DataOf(*this).shape.size());
  if (axes.size() < 2) RefuseView(*this, "Transposed", "it has fewer than two axes");
  std::iota(axes.begin(), axes.end(), 0);
  std::iter_swap(axes.rbegin(), axes.rbegin() + 1);
  return Permuted(std::move(axes));
}

Tensor Tensor::Slice(int axis, std::int64_t begin, std::int64_t end) const {
  const std::size_t index = AxisIndex(*this, "Slice", axis);
  Shape shape = this->shape();
  if (begin < 0 || begin > end || end > shape[index]) {
    RefuseView(*this, Cat("Slice(", axis, ", ", begin, ", ", end, ")"),
               Cat("that axis runs from 0 to ", shape[index]));
  }
  const std::int64_t block = index + 1 == shape.size() ? ElementsPerBlock(*this) : 1;
  if (!HasWholeBlockRows(*this) || begin % block != 0 || end % block != 0) {
    return Unpacked(*this).Slice(axis, begin, end);
  }
  StridedLayout layout = LayoutOf(*this);
  if (begin < end) layout.offset += begin / block * layout.strides[index];
  shape[index] = end - begin;
  return Restrided(*this, std::move(shape), std::move(layout));
}

std::vector<Tensor> Tensor::SplitRows(std::int64_t groups, std::vector<std::int64_t> rows) const {
  const Shape whole = shape();
  const std::string view = Cat("SplitRows(", groups, ", ", ShapeText(rows), ")");
  if (whole.empty() || groups < 1 || rows.empty() ||
      std::any_of(rows.begin(), rows.end(), [&](auto n) { return n < 0 || n > whole[0]; })) {
    RefuseView(*this, view, "it needs a group or more, and row counts that the tensor can have");
  }
  const std::int64_t per_group = std::accumulate(rows.begin(), rows.end(), std::int64_t{0});
  if (whole[0] % groups != 0 || whole[0] / groups != per_group) {
    RefuseView(*this, view,
               Cat("it has ", whole[0], " rows, not ", groups, " groups of ", per_group));
  }
  const Tensor grouped = Reshaped(WithRows(whole, {groups, per_group}));
  std::vector<Tensor> parts;
  std::int64_t first = 0;
  for (const std::int64_t count : rows) {
    parts.push_back(
        grouped.Slice(1, first, first + count).Reshaped(WithRows(whole, {groups * count})));
    first += count;
  }
  return parts;
}

Tensor JoinRows(std::int64_t groups, const std::vector<Tensor>& parts) {
  RequireJoinable(groups, parts);
  const Tensor& first = parts[0];
  const bool keeps_dtype = std::all_of(parts.begin(), parts.end(), [&](const Tensor& part) {
    return part.dtype() == first.dtype() &&
           (part.size() / groups) % detail::Info(part.dtype()).block_values == 0;
  });
  if (!keeps_dtype) {
    std::vector<Tensor> widened;
    widened.reserve(parts.size());
    for (const Tensor& part : parts) widened.push_back(Widened(part));
    return JoinRows(groups, widened);
  }

  // As a matrix with one row of blocks for each group, the parts lie side by side.
  const detail::DTypeInfo& info = detail::Info(first.dtype());
  TensorData data = detail::DeriveFrom(first, first.dtype(), WithRows(first.shape(), {0}));
  data.encoding = first.encoding();
  data.decoded_from = QuantisedBehind(parts);
  std::vector<detail::Tile> tiles;
  std::int64_t width = 0;
  for (const Tensor& part : parts) {
    if (part.encoding() != first.encoding()) data.encoding.clear();
    const std::int64_t blocks = part.size() / groups / info.block_values;
    tiles.push_back({{0, width}, {groups, blocks}, {DataOf(part).bytes, 0, {blocks, 1}}});
    width += blocks;
    data.shape[0] += DataOf(part).shape[0];
    if (!DataOf(part).bytes) data.unsupported = DataOf(part).unsupported;
  }
  if (data.unsupported.empty()) {
    data.bytes = detail::Assemble(info.block_bytes, {groups, width}, std::move(tiles));
  }
  return detail::MakeTensor(std::move(data));
}

}  // namespace ckptest
