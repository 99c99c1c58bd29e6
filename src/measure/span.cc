#include "measure/span.h"

#include <algorithm>

#include "models/experts.h"
#include "tensor/data.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kLargeMatrixSide = 32;
// A part with fewer values than this is more likely a filter of a convolution than a matrix.
constexpr std::int64_t kFewestExpertValues = 256;

// A matrix is a stack only of biases: any other with such a name is one expert's, or the router.
bool NamesStackOfExperts(std::string_view name, std::size_t rank) {
  return (rank > 2 || (rank == 2 && name.ends_with("bias"))) && NamesExperts(name);
}

bool IsStoredAsExperts(const Tensor& tensor) {
  const TensorData& data = DataOf(tensor);
  return data.origin && NamesStackOfExperts(data.origin->name, data.shape.size());
}

// With more than three axes, an expert may be a convolution, or the first axis may count layers.
Span ExpertSpan(const Shape& shape) {
  std::size_t axes = std::min<std::size_t>(2, shape.size() - 1);
  std::int64_t values = 1;
  for (std::size_t i = 0; i < axes; ++i) values *= shape.rbegin()[i];
  while (axes + 1 < shape.size() && values < kFewestExpertValues) values *= shape.rbegin()[axes++];
  return {axes + 1 == shape.size() ? Span::kExpert : Span::kMatrix,
          static_cast<std::uint32_t>(axes)};
}

}  // namespace

Span SpanOf(std::optional<Over> over, std::string_view name, const Tensor& actual,
            const Tensor& reference) {
  const Shape& shape = DataOf(actual).shape;
  if (over == Over::kRow) return shape.size() > 1 ? Span{Span::kRow, 1} : Span();
  if (over == Over::kMatrix) return shape.size() > 2 ? Span{Span::kMatrix, 2} : Span();
  if (over || actual.size() == 0) return {};
  if (NamesStackOfExperts(name, shape.size()) || IsStoredAsExperts(actual) ||
      IsStoredAsExperts(reference)) {
    return ExpertSpan(shape);
  }
  const bool is_stack = shape.size() > 2 && shape.rbegin()[0] >= kLargeMatrixSide &&
                        shape.rbegin()[1] >= kLargeMatrixSide;
  return is_stack ? Span{Span::kMatrix, 2} : Span();
}

}  // namespace ckptest::detail
