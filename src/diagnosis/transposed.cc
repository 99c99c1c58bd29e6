// Axes in the wrong order, whether or not the shape shows it.
#include <algorithm>
#include <numeric>

#include "diagnosis/causes.h"
#include "diagnosis/rearrangement.h"
#include "tensor/gather.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using AxisOrder = std::vector<std::int64_t>;

Shape InAxisOrder(const Shape& values, const AxisOrder& order) {
  Shape reordered;
  for (const std::int64_t axis : order) reordered.push_back(values[axis]);
  return reordered;
}

// The last two axes exchanged, and then, up to a convolution's rank, every other order.
std::vector<AxisOrder> AxisOrders(std::size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::vector<AxisOrder> orders;
  while (std::next_permutation(order.begin(), order.end()) && (rank <= 5 || orders.empty())) {
    orders.push_back(order);
  }
  return orders;
}

// Where each element of shape.Permuted(order) comes from.
IndexMap PermutedSource(const Shape& shape, const AxisOrder& order) {
  return [extents = InAxisOrder(shape, order),
          strides = InAxisOrder(RowMajorStrides(shape), order)](std::int64_t element) {
    std::int64_t source = 0;
    for (std::size_t axis = extents.size(); axis-- > 0; element /= extents[axis]) {
      source += element % extents[axis] * strides[axis];
    }
    return source;
  };
}

std::vector<Rearrangement> Transpositions(const Shape& actual, const Shape& reference) {
  const std::vector<AxisOrder> orders = AxisOrders(reference.size());
  const AxisOrder& last_two = orders.front();
  const std::int64_t elements = *ElementCount(reference);
  // A shape belongs to the whole tensor, so only if it is right can a part be in order.
  const std::int64_t part = actual == reference ? SliceAxes(reference)[0].part_elements : elements;
  std::vector<Rearrangement> candidates;
  for (const AxisOrder& order : orders) {
    if (InAxisOrder(reference, order) != actual) continue;
    const IndexMap source = PermutedSource(reference, order);
    if (order == last_two) {
      candidates.push_back({"values are transposed", source, part});
    } else {
      candidates.push_back(
          {Cat("axes are transposed to the order ", ShapeText(order)), source, elements});
    }
  }
  const Shape flipped = InAxisOrder(reference, last_two);
  if (actual == reference && flipped != reference) {
    candidates.push_back({"values are transposed, though the shape is not",
                          PermutedSource(reference, last_two), part});
    candidates.push_back({Cat("values were taken for ", ShapeText(flipped), " and transposed"),
                          PermutedSource(flipped, last_two), part});
  }
  return candidates;
}

// Moving an axis of length 1 moves no value: [1,n] against [n,1].
std::optional<Diagnosis> FindMovedUnitAxis(Inquiry& inquiry) {
  Shape actual = inquiry.suspect().actual.shape();
  Shape reference = inquiry.suspect().reference.shape();
  std::erase(actual, 1);
  std::erase(reference, 1);
  const Distance remaining = inquiry.sums().distance();
  if (actual != reference || !IsRecognisable(remaining)) return std::nullopt;
  return Diagnosis{Cause::kTransposed,
                   Cat("an axis of length 1 is transposed; undone, ",
                       RemainderText(remaining, inquiry.sums().count < inquiry.size()))};
}

}  // namespace

void TryTransposed(Inquiry& inquiry) {
  const Shape actual = inquiry.suspect().actual.shape();
  const Shape reference = inquiry.suspect().reference.shape();
  if (actual.size() < 2 || actual.size() != reference.size()) return;
  if (inquiry.misshapen()) {
    if (auto found = FindMovedUnitAxis(inquiry)) return inquiry.Propose({*found});
    if (inquiry.sums().worst.position < 0 || !inquiry.sums().finite()) return;
  } else if (!MayBeRearranged(inquiry)) {
    return;
  }
  TryRearrangements(inquiry, Cause::kTransposed, Transpositions(actual, reference));
}

}  // namespace ckptest::detail
